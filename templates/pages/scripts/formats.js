// Number and date formats that match monitor/reports/language.py. A month is an index from January 1970.
const MISSING = "–";
const TIE_FACTOR = 1 + 2 ** -52;

function formatNumber(value, decimals = 0) {
  if (!Number.isFinite(value)) return MISSING;
  const [integerPart, fraction] = Math.abs(value * TIE_FACTOR).toFixed(decimals).split(".");
  const [thousandsSeparator, decimalSeparator] = locale.separators;
  const sign = value < 0 && Number(`${integerPart}.${fraction ?? 0}`) ? "−" : "";
  return (
    sign + integerPart.replace(/\B(?=(\d{3})+$)/g, thousandsSeparator) + (fraction ? decimalSeparator + fraction : "")
  );
}

// The offset exceeds the error of a float32, so a tie such as 12.35% rounds away from zero, as in Python.
const toPercent = share => share * 100 + Math.sign(share) * Math.min(Math.abs(share) * 2e-5, 1e-4);
const formatPercent = (share, decimals = 0) =>
  Number.isFinite(share) ? `${formatNumber(toPercent(share), decimals)}%` : MISSING;
const formatTrimmed = value => formatNumber(value, (String(Number(value.toFixed(4))).split(".")[1] ?? "").length);
const formatTrimmedPercent = share => `${formatTrimmed(share * 100)}%`;
const UNITS = [
  [1e12, "trn"],
  [1e9, "bn"],
  [1e6, "m"],
];

function formatRoubles(amount) {
  if (!Number.isFinite(amount)) return MISSING;
  const [scale, unit] = UNITS.find(([threshold]) => Math.abs(amount) >= threshold) ?? [];
  if (!scale) return translateMessage("RUB %(n)s", { n: formatNumber(amount) });
  return translateMessage(`RUB %(n)s ${unit}`, {
    n: formatNumber(amount / scale, Math.abs(amount) < 100 * scale ? 1 : 0),
  });
}

function formatShortAmount(amount) {
  const [scale, unit] = UNITS.find(([threshold]) => Math.abs(amount) >= threshold) ?? UNITS.at(-1);
  return amount ? translateMessage(`%(n)s ${unit}`, { n: formatTrimmed(amount / scale) }) : "0";
}

// Undefined for negative amounts: a deficit that halves is not a 50% decline.
function formatGrowth(current, previous) {
  if (!(previous > 0 && current >= 0)) return MISSING;
  const change = Math.round((current / previous - 1) * 1000) / 1000;
  if (change >= 9) return change < 99 ? `×${formatNumber(change + 1)}` : ">×100";
  return (change > 0 ? "+" : "") + formatPercent(change, change && Math.abs(change) < 0.1 ? 1 : 0);
}

const getYear = month => 1970 + Math.floor(month / 12);
const formatMonth = month => interpolateMessage(locale.months[month % 12], { year: getYear(month) });
const formatReportDate = month => interpolateMessage(locale.days[month % 12], { day: 1, year: getYear(month) });

function formatDate(iso) {
  const [year, month, day] = iso.split("-").map(Number);
  return interpolateMessage(locale.days[month - 1], { day, year });
}
