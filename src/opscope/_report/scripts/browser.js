// The browser's own names that are used. The linter does not know them, and refuses any other.

export const document = globalThis.document;
export const getComputedStyle = globalThis.getComputedStyle;
export const matchMedia = globalThis.matchMedia;
export const ResizeObserver = globalThis.ResizeObserver;
