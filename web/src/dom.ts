// The building blocks of every section. A string only ever becomes a text node.

export type Child = Node | string | null;

export function element<Tag extends keyof HTMLElementTagNameMap>(
    tag: Tag,
    attributes: Record<string, string> = {},
    ...children: Child[]
): HTMLElementTagNameMap[Tag] {
    const made = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) {
        made.setAttribute(name, value);
    }
    fill(made, ...children);
    return made;
}

export function fill(parent: Element, ...children: Child[]): void {
    parent.replaceChildren(...children.filter((child) => child !== null));
}

export function section(id: string, title: string, ...children: Child[]): HTMLElement {
    return element(
        "section",
        { id, "aria-labelledby": `${id}-title` },
        element("h2", { id: `${id}-title` }, title),
        ...children,
    );
}

export function note(...children: Child[]): HTMLElement {
    return element("p", { class: "note" }, ...children);
}

export function code(text: string): HTMLElement {
    return element("code", {}, text);
}

/** Stands in for a section's content, and says which command collects it. */
export function missing(why: string, command: string): HTMLElement {
    return element("p", { class: "empty" }, `${why} `, code(command));
}

export function button(
    label: string,
    onClick: () => void,
    attributes: Record<string, string> = {},
): HTMLButtonElement {
    const made = element("button", { type: "button", ...attributes }, label);
    made.addEventListener("click", onClick);
    return made;
}

/** Radio buttons, drawn as one control. */
export function choices<Value extends string>(
    name: string,
    options: [Value, string][],
    chosen: Value,
    onChange: (value: Value) => void,
): HTMLElement {
    return element(
        "div",
        { class: "choices", role: "radiogroup", "aria-label": name },
        ...options.map(([value, label]) => {
            const input = element("input", { type: "radio", name, value });
            input.checked = value === chosen;
            input.addEventListener("change", () => onChange(value));
            return element("label", {}, input, element("span", {}, label));
        }),
    );
}

export function facts(entries: [string, string][]): HTMLElement {
    return element(
        "dl",
        { class: "facts" },
        ...entries.map(([term, value]) =>
            element("div", {}, element("dt", {}, term), element("dd", {}, value)),
        ),
    );
}

/** The colour of a part of RSS, for CSS. */
export function partColour(name: string): string {
    return `var(--${name}, var(--other_anonymous))`;
}

export function swatch(colour: string): HTMLElement {
    return element("span", { class: "swatch", style: `background: ${colour}` });
}

/** Segments side by side, each a share of the width and a colour. */
export function bar(...segments: [number, string][]): HTMLElement {
    return element(
        "span",
        { class: "bar", "aria-hidden": "true" },
        ...segments.map(([share, colour]) =>
            element("span", { style: `width: ${100 * (share || 0)}%; background: ${colour}` }),
        ),
    );
}

export interface Column<Row> {
    title: string;
    /** CSS classes: `number` aligns right, and `wide` is hidden in a narrow window. */
    kind?: string;
    cell: (row: Row) => Child | Child[];
}

export function tableRow<Row>(columns: Column<Row>[], row: Row): HTMLTableRowElement {
    return element(
        "tr",
        {},
        ...columns.map((column) => element("td", { class: column.kind ?? "" }, ...[column.cell(row)].flat())),
    );
}

export function table<Row>(label: string, columns: Column<Row>[], rows: Row[]): HTMLElement {
    const titles = columns.map((column) =>
        element("th", { class: column.kind ?? "", scope: "col" }, column.title),
    );
    return element(
        "div",
        { class: "scroll" },
        element(
            "table",
            { "aria-label": label },
            element("thead", {}, element("tr", {}, ...titles)),
            element("tbody", {}, ...rows.map((row) => tableRow(columns, row))),
        ),
    );
}

/** Shows the first few items, and a button for the rest. */
export function shortened<Item>(items: Item[], first: number, show: (items: Item[]) => Child[]): HTMLElement {
    const holder = element("div", { tabindex: "-1" }, ...show(items.slice(0, first)));
    if (items.length > first) {
        holder.append(
            element(
                "p",
                {},
                button(`Show all ${items.length}`, () => {
                    fill(holder, ...show(items));
                    holder.focus({ preventScroll: true });
                }),
            ),
        );
    }
    return holder;
}

export function longTable<Row>(
    label: string,
    columns: Column<Row>[],
    rows: Row[],
    firstRows: number,
): HTMLElement {
    return shortened(rows, firstRows, (shown) => [table(label, columns, shown)]);
}

/** What has to be drawn for a width, and taken down when its section is replaced. */
export interface Drawing {
    draw: (width: number) => void;
    destroy?: () => void;
}

const drawings = new Map<Element, Drawing & { width: number }>();

/** Draws what is new or has changed width, and forgets what has left the page. */
export function refreshDrawings(): void {
    for (const [holder, drawing] of drawings) {
        if (!holder.isConnected) {
            drawing.destroy?.();
            drawings.delete(holder);
        } else if (holder.clientWidth !== drawing.width && holder.clientWidth > 0) {
            drawing.width = holder.clientWidth;
            drawing.draw(drawing.width);
        }
    }
}

export function addDrawing(holder: Element, drawing: Drawing): void {
    drawings.set(holder, { ...drawing, width: 0 });
}
