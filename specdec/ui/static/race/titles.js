// Gives each lane its title and subtitle, from the methods that the server names once a race starts.

import { count } from "../dom.js";

const BUILT_IN = ["auto", "baseline", "chain", "lookup", "tree"];
const BASELINE = { name: "baseline" };

/** Says whether a method is a user's own drafter, whose name is then that of its file. */
export const isCustom = ({ name }) => !BUILT_IN.includes(name);

function subtitle(method) {
  if (!method) return "draft, then check";
  const { name, gamma } = method;
  if (name === "baseline") return "one token a pass";
  if (gamma === "auto") return `${name}, depth set each round`;
  return name === "chain" ? `chain of ${gamma}` : `${name}, up to ${gamma} deep`;
}

/** Names two methods by as little as tells them apart. */
function names(methods) {
  const [first, second] = methods;
  return methods.map((method, index) => {
    const name = isCustom(method) ? method.name : method.name[0].toUpperCase() + method.name.slice(1);
    if (first.name !== second.name) return name;
    if (first.gamma === second.gamma) return `${name} ${"AB"[index]}`;
    return method.gamma === "auto" ? `${name}, auto` : `${name} of ${method.gamma}`;
  });
}

export function laneTitles({ about, rival, isAlone }) {
  // A lone Result does not know its method, only whether anything was drafted.
  if (isAlone) return [{ title: "Answer", subtitle: subtitle(about.method.name === "baseline" && BASELINE) }, { title: "", subtitle: "" }];
  if (about?.servers) return ["Speculative", "Baseline"].map((title, index) => ({ title, subtitle: `${about.servers[index].software} server` }));
  const methods = [about?.method, rival ?? BASELINE];
  const titles = rival ? names(methods) : ["Speculative", "Baseline"];
  return methods.map((method, index) => {
    const [title, below] = [titles[index], subtitle(method)];
    return { title, subtitle: title.toLowerCase() === below ? `${count(method.gamma, "token")} ahead` : below };
  });
}
