// The watchlist table: search, filtering, sorting, ranking by indicator, and selection for comparison.
const MAX_CLOSED_RESULTS = 20;
const MAX_FILING_PERIOD_MONTHS = 6;

async function initWatchlistPage(localeReady) {
  const [sector] = await Promise.all([loadDataScript(`${SITE_ROOT}sector.js`), localeReady]);
  const searchIndex = new BankSearchIndex(sector),
    table = $("#watchlist"),
    body = table.tBodies[0];
  const rows = new Map([...body.querySelectorAll("[data-regn]")].map(row => [Number(row.dataset.regn), row]));
  const divider = $("#watchlist .divider"),
    isNonBank = row => row.dataset.kinds.split(" ").includes("non-bank");
  const [search, filter, ranking] = ["#search", "#filter", "#ranking"].map($);
  const [values, months] = [sector.values, sector.months].map(text => decodeFloatRows(text, sector.filers.length));
  const filerIndices = new Map(sector.filers.map((regn, index) => [regn, index]));
  const headings = [...table.querySelectorAll("[data-sort]")],
    indicatorHeading = $("[data-sort=figure]");
  const collator = new Intl.Collator("ru"),
    getSelectedRegns = () => (getHashState().pick ?? "").split(",").filter(Boolean);
  const latestMonth = Math.max(...months.map(row => Math.max(...row)));
  let displayedCode, hasRanking;

  // Return the latest value of the indicator `code` for `regn`. One that is not `isRecent` gets no position.
  function getFigure(code, regn) {
    const index = locale.indicators.findIndex(item => item.code === code),
      [value, month] = [values, months].map(item => item[index]?.[filerIndices.get(regn)]);
    const isRecent = Number.isFinite(value) && month > latestMonth - MAX_FILING_PERIOD_MONTHS,
      figure = { value, month, isRecent, label: locale.indicators[index].label };
    // A bank that publishes only totals has gross assets, and must not drop out of a ranking by size.
    const fallback = code === "net_assets" && !isRecent && getFigure("gross_assets", regn);
    return fallback?.isRecent ? fallback : figure;
  }

  // Positions count every institution of the same kind, so that neither a filter nor a search changes them.
  function renderIndicatorColumn(rankedCode) {
    const indicator = locale.indicators.find(item => item.code === (rankedCode || "net_assets"));
    const figures = [...rows].map(([regn, row]) => ({ row, ...getFigure(indicator.code, regn) })),
      recentFigures = figures.filter(figure => figure.isRecent),
      figuresByKind = Object.groupBy(recentFigures, figure => isNonBank(figure.row));
    indicatorHeading.firstChild.textContent = indicator.label;
    for (const { row, value, month, isRecent, label } of figures) {
      const cell = row.cells[indicatorHeading.cellIndex],
        peers = figuresByKind[isNonBank(row)];
      const notes = [
        rankedCode &&
          isRecent &&
          translateMessage("no. %(position)s of %(count)s", {
            position: 1 + peers.filter(peer => peer.value > value).length,
            count: peers.length,
          }),
        label !== indicator.label && label,
        Number.isFinite(value) && !isCurrentMonth(month) && formatMonth(month),
      ];
      Object.assign(cell.dataset, { key: isRecent ? value : "", label: indicator.label });
      cell.replaceChildren(
        formatIndicator(indicator, value),
        ...notes.filter(Boolean).map(note => createElement("small", {}, note)),
      );
    }
    hasRanking = recentFigures.length > 0;
    Object.assign($("#ranking-note"), {
      hidden: !rankedCode,
      className: 2 * recentFigures.length >= rows.size ? "note" : "caution",
      textContent: translateMessage(
        hasRanking
          ? "Recent figures: %(count)s of %(all)s. No. 1 is the highest, among banks and among non-banks separately."
          : "No institution has a recent figure for this indicator, so there is no ranking.",
        { count: recentFigures.length, all: rows.size },
      ),
    });
    displayedCode = rankedCode;
  }

  function sortRows(visibleRows, sort) {
    const heading = headings.find(item => item.dataset.sort === sort?.replace("-", "")),
      sign = sort?.startsWith("-") ? -1 : 1;
    for (const item of headings) item.removeAttribute("aria-sort");
    heading?.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    if (!heading) return visibleRows;
    const getSortKey = row => row.cells[heading.cellIndex].dataset.key,
      getName = row => row.dataset.name;
    // Rows without a value sort last in both directions.
    return [...visibleRows].sort((a, b) =>
      getSortKey(a) === undefined
        ? sign * collator.compare(getName(a), getName(b))
        : (getSortKey(a) === "") - (getSortKey(b) === "") || sign * (getSortKey(a) - getSortKey(b)),
    );
  }

  const renderClosedRow = bank =>
    createElement(
      "tr",
      { className: "closed-bank" },
      createElement("td"),
      createElement(
        "th",
        { scope: "row" },
        bank.hasPage ? createBankLink(bank.regn, bank.name) : bank.name,
        " ",
        createElement("small", {}, bank.regn),
        renderMatchedName(bank),
      ),
      createElement("td", { colSpan: table.tHead.rows[0].cells.length - 2 }, describeClosure(bank)),
    );

  function renderTable() {
    const { q = "", sort, by, show: kind } = getHashState();
    search.value = q;
    filter.value = [...filter.options].some(option => option.value === kind) ? kind : q ? "all" : "note";
    ranking.value = locale.indicators.some(item => item.code === by) ? by : "";
    if (displayedCode !== ranking.value) renderIndicatorColumn(ranking.value);
    const showAll = filter.value === "all",
      matchesFilter = row => showAll || row.dataset.kinds.split(" ").includes(filter.value);
    const matches = q.trim() ? searchIndex.findBanks(q) : [...rows.keys()].map(regn => ({ regn }));
    for (const row of rows.values()) row.querySelector(".matched-name")?.remove();
    for (const bank of matches)
      if (bank.matchedName) rows.get(bank.regn)?.querySelector("th").append(renderMatchedName(bank));
    const closedBanks = new Set(showAll ? matches.filter(bank => bank.exit).slice(0, MAX_CLOSED_RESULTS) : []);
    const matchingRows = matches
      .map(bank => (closedBanks.has(bank) ? renderClosedRow(bank) : rows.get(bank.regn)))
      .filter(row => row && matchesFilter(row));
    const [activeRows, closedRows] = [true, false].map(isActive =>
      matchingRows.filter(row => "regn" in row.dataset === isActive),
    );
    const sortedRows = sortRows(activeRows, sort?.endsWith("figure") && !hasRanking ? undefined : sort);
    if (q.trim() && sortedRows === activeRows) body.replaceChildren(...matchingRows); // best match first
    else {
      const { false: bankRows = [], true: nonBankRows = [] } = Object.groupBy(sortedRows, isNonBank);
      body.replaceChildren(...bankRows, ...closedRows, ...(nonBankRows.length ? [divider] : []), ...nonBankRows);
    }
    $("#shown span").textContent =
      q && !matches.length
        ? translateMessage("No bank has that name or number.")
        : translateMessage("Showing %(shown)s of %(all)s.", { shown: activeRows.length, all: rows.size });
    $("#selection").textContent = [filter.selectedOptions[0].text, q].filter(Boolean).join(": ");
    $("#shown button").hidden = activeRows.length === rows.size;
    renderSelection();
  }

  function renderSelection() {
    for (const [regn, row] of rows) row.querySelector("input").checked = getSelectedRegns().includes(String(regn));
    Object.assign($("#compare"), {
      hidden: !getSelectedRegns().length,
      href: `compare.html#banks=${getSelectedRegns()}`,
    }).textContent = translateMessage("Compare (%(count)s)", { count: getSelectedRegns().length });
  }

  const applyState = changes => {
    updateHashState(changes);
    renderTable();
  };
  for (const heading of headings) {
    const { sort, first } = heading.dataset,
      defaultSort = first === "down" ? `-${sort}` : sort;
    const onclick = () =>
      applyState({ sort: getHashState().sort !== defaultSort ? defaultSort : first === "down" ? sort : `-${sort}` });
    heading.replaceChildren(createElement("button", { type: "button", onclick }, heading.textContent));
  }
  for (const [regn, row] of rows) {
    const onchange = ({ target }) => {
      updateHashState({
        pick: [...getSelectedRegns().filter(item => item !== String(regn)), ...(target.checked ? [regn] : [])].join(),
      });
      renderSelection();
    };
    const ariaLabel = `${translateMessage("Compare")}: ${row.querySelector("a").textContent}`;
    row.cells[0].prepend(createElement("input", { type: "checkbox", className: "screen", ariaLabel, onchange }));
    [...row.cells].forEach((cell, column) => {
      cell.dataset.label = table.tHead.rows[0].cells[column].textContent;
    });
  }
  // Reset the filter on input, so that the default filter cannot hide a match.
  search.oninput = () => applyState({ q: search.value, show: "" });
  filter.onchange = () => applyState({ show: filter.value });
  ranking.onchange = () =>
    applyState({ by: ranking.value, sort: ranking.value && "-figure", show: getHashState().show ?? "all" });
  $("#shown button").onclick = () => applyState({ q: "", show: "all" });
  for (const link of document.querySelectorAll("[data-show]")) {
    link.onclick = event => {
      event.preventDefault();
      applyState({ q: "", show: link.dataset.show });
      $("#banks").scrollIntoView();
      if (!link.dataset.show) search.focus();
    };
  }
  addEventListener("hashchange", renderTable);
  $(".tools").hidden = $("#shown").hidden = false;
  renderTable();
}
