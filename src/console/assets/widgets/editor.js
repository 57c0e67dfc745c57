// SQL with its syntax coloured: an editor with completion, and a block to read.

import { fill, h } from "../dom.js";
import { quoted } from "../format.js";

const KEYWORDS = `dataflow dataflows unpivot pivot qualify exclude summarize optimize zorder restore vacuum append
  partitioned schedule cron suspend resume mismatch history describe refresh materialized merge matched anti semi`;

const THEME = {
  "&": { height: "100%", fontSize: "13.5px" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--mono)", lineHeight: "1.6" },
  ".cm-content": { padding: "10px 0", caretColor: "var(--text)" },
  ".cm-gutters": { background: "var(--surface)", color: "var(--muted)", border: "none", paddingLeft: "8px" },
  ".cm-placeholder": { color: "var(--muted)" },
  ".cm-tooltip": {
    background: "var(--surface)",
    border: "1px solid var(--edge)",
    borderRadius: "6px",
    overflow: "hidden",
  },
  ".cm-tooltip.cm-tooltip-autocomplete > ul": { fontFamily: "var(--mono)" },
  ".cm-tooltip.cm-tooltip-autocomplete > ul > li": { padding: "3px 10px" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--accent)", color: "var(--on-accent)" },
};

let loading;

function library() {
  loading ??= import("../vendor/codemirror.js").then((cm) => {
    const keywords = `${cm.PostgreSQL.spec.keywords} ${KEYWORDS.replaceAll(/\s+/g, " ")}`;
    return { cm, dialect: cm.SQLDialect.define({ ...cm.PostgreSQL.spec, keywords }) };
  });
  return loading;
}

export function sqlBlock(text) {
  const block = h("pre.sql", { tabindex: 0 }, text);
  library().then(({ cm, dialect }) => {
    const pieces = [];
    const put = (piece, classes) => pieces.push(classes ? h("span", { class: classes }, piece) : piece);
    cm.highlightCode(text, dialect.language.parser.parse(text), cm.classHighlighter, put, () => put("\n"));
    fill(block, pieces);
  });
  return block;
}

/** Tab is left to the browser, so that the keyboard is never trapped. */
export async function sqlEditor({ text, onRun, onChange, signal }) {
  const { cm, dialect } = await library();
  const element = h("div.card.editor");
  // Only in a shadow root does CodeMirror style itself in a way that the content security policy allows.
  const root = element.attachShadow({ mode: "open" });
  root.append(h("link", { rel: "stylesheet", href: "styles/widgets.css" }));
  const language = new cm.Compartment();
  const support = (schema) => [
    cm.sql({ dialect, schema, defaultSchema: "public", upperCaseKeywords: true }),
    dialect.language.data.of({ autocomplete: (context) => bareColumns(context, schema) }),
  ];
  const run = { key: "Mod-Enter", run: () => (onRun(), true) };
  const view = new cm.EditorView({
    doc: text,
    root,
    parent: root,
    extensions: [
      cm.keymap.of([run, ...cm.closeBracketsKeymap, ...cm.defaultKeymap, ...cm.historyKeymap]),
      cm.lineNumbers(),
      cm.history(),
      cm.closeBrackets(),
      cm.bracketMatching(),
      cm.autocompletion({ icons: false }),
      cm.syntaxHighlighting(cm.classHighlighter),
      cm.placeholder("SELECT * FROM sys.tables"),
      language.of(support({})),
      cm.EditorView.theme(THEME),
      cm.EditorView.contentAttributes.of({ "aria-label": "SQL" }),
      cm.EditorView.updateListener.of((update) => update.docChanged && onChange(update.state.doc.toString())),
    ],
  });
  signal.addEventListener("abort", () => view.destroy());
  return {
    element,
    /** The selected text, or else all of it, and where it starts. */
    script() {
      const { from, to, empty } = view.state.selection.main;
      return empty ? { sql: view.state.doc.toString(), from: 0 } : { sql: view.state.sliceDoc(from, to), from };
    },
    /** `schema` maps schemas to tables, and tables to their columns. */
    complete: (schema) => view.dispatch({ effects: language.reconfigure(support(schema)) }),
    /** Undo brings back what was there. */
    replace: (insert) => view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert } }),
    moveTo(offset) {
      view.dispatch({ selection: { anchor: Math.min(offset, view.state.doc.length) }, scrollIntoView: true });
      view.focus();
    },
  };
}

/** The library completes a column only after a table's name and a dot. This offers those of each table in the text. */
function bareColumns(context, schemas) {
  const word = context.matchBefore(/[\w.'"$]*/);
  if (/\W/.test(word.text) || (!word.text && !context.explicit)) return null;
  const words = new Set(
    context.state.doc
      .toString()
      .toLowerCase()
      .match(/[\w.]+/g),
  );
  const columns = Object.entries(schemas).flatMap(([schema, tables]) =>
    Object.keys(tables).flatMap((table) => (words.has(`${schema}.${table}`) || words.has(table) ? tables[table] : [])),
  );
  const option = (label) => ({ label, boost: 1, apply: /^[a-z_][a-z\d_]*$/.test(label) ? label : quoted(label) });
  return { from: word.from, options: [...new Set(columns)].map(option), validFor: /^\w*$/ };
}
