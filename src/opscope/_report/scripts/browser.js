// The browser globals that the scripts use. Deno's linter does not know them, so the scripts import
// them from here. The linter can then reject every undefined name.

export const document = globalThis.document;
export const getComputedStyle = globalThis.getComputedStyle;
export const matchMedia = globalThis.matchMedia;
export const ResizeObserver = globalThis.ResizeObserver;
