// The login form.

import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { problem } from "../widgets/parts.js";

/** Resolves to the role's profile once it has logged in. */
export function askToLogIn() {
  return new Promise((resolve) => {
    const user = h("input", {
      name: "user",
      value: "admin",
      autocomplete: "username",
      autocapitalize: "off",
      required: true,
    });
    const password = h("input", {
      name: "password",
      type: "password",
      autocomplete: "current-password",
      required: true,
    });
    const failure = h("div.stack");
    const onsubmit = (event) => {
      event.preventDefault();
      call("POST", "login", { body: { user: user.value, password: password.value } }).then(resolve, (error) => {
        fill(failure, problem({ message: error.message, hint: error.hint }));
        password.select();
      });
    };
    const form = h(
      "form.card",
      { onsubmit },
      h("h1.brand", h("img", { src: "icon.svg", alt: "" }), "Lakewire"),
      h("p.muted", "Use the same role and password as for SQL."),
      h("label", "Role", user),
      h("label", "Password", password),
      failure,
      h("button.button.primary", "Log in"),
    );
    fill(document.body, h("main.login", form));
    password.focus();
  });
}
