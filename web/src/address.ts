// What the page shows, kept in its address, so that a link or a reload shows the same.

const KEYS = ["process", "moment", "against", "finding", "measure", "order", "search"] as const;

/** An empty text is the default. */
export type Address = Record<(typeof KEYS)[number], string>;

export function readAddress(): Address {
    const values = new URLSearchParams(location.hash.slice(1));
    return Object.fromEntries(KEYS.map((key) => [key, values.get(key) ?? ""])) as Address;
}

export function writeAddress(address: Address): void {
    const values = new URLSearchParams(
        KEYS.map((key) => [key, address[key]]).filter(([, value]) => value !== ""),
    );
    history.replaceState(null, "", `#${values.toString()}`);
}
