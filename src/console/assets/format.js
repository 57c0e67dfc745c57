// Numbers, times, names and addresses as the pages show them.

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
];

export function number(value) {
  return value == null ? "" : Number(value).toLocaleString("en");
}

export function count(value, noun) {
  return `${number(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;
}

export function duration(seconds) {
  if (seconds == null) return "";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

/** Times are seconds since 1970. */
export function relative(time) {
  const ahead = time - Date.now() / 1000;
  const unit = UNITS.find(([, seconds]) => Math.abs(ahead) >= seconds);
  if (!unit) return ahead > 2 ? "within a minute" : "just now";
  const span = `${Math.floor(Math.abs(ahead) / unit[1])} ${unit[0]}`;
  return ahead > 0 ? `in ${span}` : `${span} ago`;
}

export function moment(time) {
  return new Date(time * 1000).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

export function isNumeric(type) {
  return /^(smallint|integer|bigint|real|double precision|numeric(\(.*\))?)$/.test(type);
}

export function quoted(...names) {
  return names.map((name) => `"${name.replaceAll('"', '""')}"`).join(".");
}

export function literal(text) {
  return `'${text.replaceAll("'", "''")}'`;
}

/** The link to a page: `address(["tables", schema, name], { tab: "rows" })`. */
export function address(path, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null)).toString();
  return `#/${path.map(encodeURIComponent).join("/")}${search && `?${search}`}`;
}
