for (const section of document.querySelectorAll("section.searchable")) {
  const input = section.querySelector("input");
  const counter = section.querySelector("output");
  // NFKC lets "ABC" find the full-width letters that are common in Chinese titles.
  const normalizeText = (text) => text.normalize("NFKC").toLowerCase();
  const rows = [...section.querySelectorAll("tbody tr")].map((row) => ({
    row,
    text: normalizeText([...row.cells].map((cell) => cell.textContent).join(" ")),
  }));
  const filterRows = () => {
    const words = normalizeText(input.value).split(/\s+/).filter(Boolean);
    let visibleCount = 0;
    for (const { row, text } of rows) {
      row.hidden = !words.every((word) => text.includes(word));
      if (!row.hidden) visibleCount += 1;
    }
    const [visible, total] = [visibleCount, rows.length].map((count) => count.toLocaleString("en"));
    counter.value = `Rows: ${visible} of ${total}`;
  };
  filterRows();
  input.addEventListener("input", filterRows);
  input.hidden = false;
}
