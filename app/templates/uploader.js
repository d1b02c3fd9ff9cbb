// The browser's half of `Uploader`. The server asks for each piece, so it can refuse the rest.
export function render({model, el}) {
  el.innerHTML = `<label><b></b><span class="chosen"></span><input type="file"></label>
    <button type="button">Clear</button><progress hidden></progress><p class="refusal"></p>`
  const [zone, title, chosen, input, clear, progress, refusal] =
    el.querySelectorAll("label, b, span, input, button, progress, p")
  let content = new Blob(), drop = 0

  function offer(files) {
    content = new Blob(files)
    drop += 1
    model.send_msg({drop, names: files.map(f => f.name), sizes: files.map(f => f.size)})
    input.value = ""  // or choosing the same file again would not count as a change
  }

  function draw() {
    title.textContent = model.title
    chosen.textContent = model.chosen || "Drop a file here, or choose one"
    clear.hidden = !model.chosen && !model.refusal
    refusal.textContent = model.refusal
  }

  model.on("msg:custom", async wanted => {
    progress.hidden = wanted.start == null
    if (progress.hidden || wanted.drop != drop) return
    progress.value = wanted.start / content.size
    const piece = await content.slice(wanted.start, wanted.stop).arrayBuffer().catch(() => null)
    model.send_msg({drop: wanted.drop, piece})
  })
  model.on(["title", "chosen", "refusal"], draw)
  input.multiple = model.multiple
  input.onchange = () => input.files.length && offer([...input.files])
  clear.onclick = () => offer([])
  // On the whole page, or a file that misses its place would be opened instead of the page.
  window.ondragover = window.ondrop = event => event.preventDefault()
  zone.ondrop = event => {
    if (event.dataTransfer.files.length) offer([...event.dataTransfer.files])
  }
  draw()
}
