// The browser's half of `RowTable`. Rows are added as they are scrolled to, so thousands are quick.
const BATCH = 200

export function render({model, el}) {
  el.innerHTML = `<input type="search" placeholder="Find" aria-label="Find in the table"
    title="Keep the rows that hold this text.">
    <div><table><thead><tr></tr></thead><tbody></tbody></table></div>`
  const [search, scroller, head, body] = el.querySelectorAll("input, div, thead tr, tbody")
  let order = [], sorted = null, ascending = true

  function extend(count) {
    for (const index of order.slice(body.rows.length, count)) {
      const row = body.insertRow()
      row.tabIndex = 0
      row.onclick = () => model.selected = index
      row.onkeydown = event => event.key == "Enter" && row.click()
      for (const value of model.rows[index]) {
        const cell = row.insertCell(), isNumber = typeof value == "number"
        cell.textContent = isNumber ? value.toFixed(2) : value
        cell.className = isNumber ? "number" : ""
      }
    }
  }

  function mark() {
    const place = order.indexOf(model.selected)
    extend(place + BATCH)
    body.querySelector(".selected")?.classList.remove("selected")
    body.rows[place]?.classList.add("selected")
    body.rows[place]?.scrollIntoView({block: "nearest"})
  }

  function compare(first, second) {
    const [a, b] = [first, second].map(index => model.rows[index][sorted])
    if (a === null || b === null) return (a === null) - (b === null)
    return (typeof a == "number" ? a - b : a.localeCompare(b)) * (ascending ? 1 : -1)
  }

  function draw() {
    const word = search.value.toLowerCase()
    const matches = value => typeof value == "string" && value.toLowerCase().includes(word)
    order = [...model.rows.keys()].filter(index => model.rows[index].some(matches))
    if (sorted !== null) order.sort(compare)
    head.replaceChildren(...model.headings.map((text, column) => {
      const cell = document.createElement("th")
      cell.textContent = text + (column === sorted ? (ascending ? " ▴" : " ▾") : "")
      cell.onclick = () => {
        ascending = column !== sorted || !ascending
        sorted = column
        draw()
      }
      return cell
    }))
    body.replaceChildren()
    mark()
  }

  scroller.onscroll = () => {
    if (scroller.scrollHeight - scroller.scrollTop < 3 * scroller.clientHeight)
      extend(body.rows.length + BATCH)
  }
  search.oninput = draw
  model.on(["headings", "rows"], draw)
  model.on("selected", () => {
    if (model.selected < 0 || order.includes(model.selected)) return mark()
    search.value = ""
    draw()
  })
  draw()
}
