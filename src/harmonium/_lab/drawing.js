// Markup that is patched in place. Were it replaced, the focus would be lost, and so would any
// click that was pressed before a redraw and released after it.
function patch(parent, model) {
  const wanted = [...model.childNodes];
  wanted.forEach((next, index) => {
    const node = parent.childNodes[index];
    if (!node) parent.append(next);
    else if (node.nodeName !== next.nodeName) node.replaceWith(next);
    else if (node.nodeType === Node.TEXT_NODE) node.data = next.data;
    else update(node, next);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(node, next) {
  const value = next.value;
  const typing = node === document.activeElement && node.defaultValue === value;
  for (const name of node.getAttributeNames()) if (!next.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of next.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  patch(node, next);
  if (node.matches("input, select") && !typing) node.value = value;
}

export default {
  template: `<div @click="pick" @keydown="press" @change="edit"></div>`,
  props: { markup: String },
  watch: { markup: "draw" },
  mounted() {
    this.draw();
  },
  methods: {
    draw() {
      const model = document.createElement("template");
      model.innerHTML = this.markup;
      patch(this.$el, model.content);
    },
    pick({ target }) {
      const part = target.closest("[data-pick]");
      if (part) this.$emit("pick", +part.dataset.pick);
    },
    press(event) {
      if (!event.target.matches("[role=button]") || !["Enter", " "].includes(event.key)) return;
      event.preventDefault();
      this.pick(event);
    },
    edit({ target }) {
      this.$emit("edit", +target.dataset.edit, target.value);
    },
  },
};
