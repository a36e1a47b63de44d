// The browser's own names that are used. The linter does not know them, and refuses any other.

export const { document, getComputedStyle, matchMedia, ResizeObserver } = globalThis;
