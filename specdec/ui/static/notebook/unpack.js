// Unpacks what ui/notebook.py packed, and draws it. It is no module, since it makes the import map.

(async () => {
  const bytes = Uint8Array.from(atob(document.getElementById("parcel").textContent), (byte) => byte.charCodeAt(0));
  const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { style, stage, modules, shown } = await new Response(unpacked).json();
  const add = (tag, properties) => document.head.append(Object.assign(document.createElement(tag), properties));
  const address = ([name, source]) => [name, `data:text/javascript;charset=utf-8,${encodeURIComponent(source)}`];
  add("script", { type: "importmap", textContent: JSON.stringify({ imports: Object.fromEntries(Object.entries(modules).map(address)) }) });
  add("style", { textContent: style });
  document.getElementById("stage").innerHTML = stage;
  (await import("notebook/view.js")).show(document.querySelector(".stage"), shown);
})();
