// Covers the page while its server cannot be heard, and loads the same address once it can.
// The address holds every choice, so that gives the same view, even from a restarted server.
{
  const SILENCE = 20_000  // ms without an answer to a message that has been sent
  const RETRY = 1500  // ms
  const LEAVING = 10_000  // ms; Firefox closes the socket as soon as a link is followed
  let left = -Infinity
  addEventListener("beforeunload", () => left = performance.now())

  const say = id => {
    for (const dialog of document.querySelectorAll("dialog.connection"))
      dialog.id == id ? dialog.showModal() : dialog.close()
  }

  const reconnect = async () => {
    if (performance.now() - left > LEAVING) {
      say("lost")
      const script = document.querySelector("script[src]").src
      const options = {method: "HEAD", cache: "no-store", signal: AbortSignal.timeout(SILENCE)}
      if (await fetch(script, options).then(reply => reply.ok, () => false))
        return location.reload()
    }
    setTimeout(reconnect, RETRY)
  }

  window.WebSocket = class extends WebSocket {
    #opened = false
    #timer = null

    constructor(...given) {
      super(...given)
      this.addEventListener("open", () => this.#opened = true)
      this.addEventListener("message", () => {
        this.#stopWaiting()
        say(null)
      })
      this.addEventListener("close", () => {
        this.#stopWaiting()
        // A socket that never opened would be refused again after a reload.
        if (!this.#opened) return say("refused")
        if (performance.now() - left > LEAVING) say("lost")
        setTimeout(reconnect, RETRY)
      })
    }

    send(data) {
      // The server answers every message, so silence means a dead link that never closed.
      if (this.readyState == WebSocket.OPEN)
        this.#timer ??= setInterval(() => this.bufferedAmount || say("silent"), SILENCE)
      super.send(data)
    }

    #stopWaiting() {
      clearInterval(this.#timer)
      this.#timer = null
    }
  }
}
