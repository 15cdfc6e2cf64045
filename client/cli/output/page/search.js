// Which frames a query means. The browser's own regular expressions backtrack, so that one such as
// (\w+)+$ never ends. Here they match only single characters, and all ways are followed at once.
"use strict";

/** @typedef {(text: string, starts: number[]) => number[]} Matcher Gives where its matches end. */

const TOKEN = /\[(\\.|[^\]])*\]|\\(x\w\w|u\w{4}|.)|\(\?(:|<?[=!]|<\w+>)|(\{\d+,?\d*\}|[*+?])\??|./g;

/** Names such as "[libc.so.6]" and "operator+" would match far too much as patterns. */
const NO_PATTERN = /^\[[^\]]*\]$|operator[^\w$.]+$/;

/** @param {string} text */
function everywhere(text) {
	const starts = [];
	for (let at = 0; at <= text.length; at++) starts.push(at);
	return starts;
}

/**
 * @param {Matcher} matcher
 * @param {string} quantifier
 * @returns {Matcher}
 */
function repeated(matcher, quantifier) {
	const counts = { "*": "0,", "+": "1,", "?": "0,1" }[quantifier[0]] ?? quantifier.slice(1);
	const [least, given] = counts.split(",").map((count) => parseInt(count));
	const most = Number.isNaN(given) ? Infinity : given ?? least;
	return (text, starts) => {
		for (let i = 0; i < least && i <= text.length; i++) starts = matcher(text, starts);
		const ends = new Set(starts);
		for (let i = least; starts.length && i < most; i++)
			starts = matcher(text, starts).filter((end) => !ends.has(end) && ends.add(end));
		return [...ends];
	};
}

/**
 * Takes a character, an anchor or a group off the front of `tokens`.
 * @param {string[]} tokens
 * @param {string} flags
 * @returns {Matcher}
 */
function readAtom(tokens, flags) {
	const token = tokens.shift() ?? "";
	if (/^\\[1-9k]/.test(token)) throw new SyntaxError("backreferences are not supported");
	if (token[0] !== "(") {
		const atom = new RegExp(token, `${flags}y`);
		return (text, starts) => {
			const ends = [];
			for (const at of starts) {
				atom.lastIndex = at;
				if (atom.test(text)) ends.push(atom.lastIndex);
			}
			return ends;
		};
	}
	const inner = readChoice(tokens, flags);
	const wanted = token.endsWith("=");
	tokens.shift();
	if (!/[=!]$/.test(token)) return inner;
	return (text, starts) => {
		const behind = token.includes("<") && inner(text, everywhere(text));
		return starts.filter(
			(at) => wanted === (behind ? behind.includes(at) : inner(text, [at]).length > 0),
		);
	};
}

/**
 * The same for all up to the end of the group.
 * @param {string[]} tokens
 * @param {string} flags
 * @returns {Matcher}
 */
function readChoice(tokens, flags) {
	/** @type {Matcher[]} */
	const steps = [];
	while (tokens.length && !["|", ")"].includes(tokens[0])) {
		const atom = readAtom(tokens, flags);
		const isRepeated = /^([*+?]|\{\d)/.test(tokens[0] ?? "");
		steps.push(isRepeated ? repeated(atom, tokens.shift() ?? "") : atom);
	}
	/** @type {Matcher} */
	const own = (text, starts) => steps.reduce((ends, step) => step(text, ends), starts);
	if (tokens[0] !== "|") return own;
	tokens.shift();
	const other = readChoice(tokens, flags);
	return (text, starts) => [...new Set([...own(text, starts), ...other(text, starts)])];
}

/**
 * @param {Frame[]} frames
 * @param {(text: string) => boolean} test
 */
function framesWith(frames, test) {
	/** @type {Map<string, boolean>} */
	const known = new Map([["", false]]);
	const has = (/** @type {string} */ text) =>
		known.get(text) ?? known.set(text, test(text)).get(text);
	const base = (/** @type {string} */ path) => path.slice(path.lastIndexOf("/") + 1);
	return frames.filter(({ name, module, file }) => [name, base(module), base(file)].some(has));
}

/**
 * A query is text if any frame has that text, and otherwise a pattern. Case matters only if it has a
 * capital. Throws a SyntaxError if it is neither.
 * @param {Frame[]} frames
 * @param {string} query
 */
function findFrames(frames, query) {
	const folded = query === query.toLowerCase();
	const asText =
		query === GUESSED
			? frames.filter(({ mark }) => mark)
			: framesWith(frames, (text) => (folded ? text.toLowerCase() : text).includes(query));
	if (asText.length || NO_PATTERN.test(query) || !/[^\w\s:<>,-]/.test(query))
		return { matches: new Set(asText), isPattern: false };
	const { flags } = new RegExp(query, /\p{Lu}/u.test(query.replace(/\\./g, "")) ? "" : "i");
	const matcher = readChoice(query.match(TOKEN) ?? [], flags);
	const matches = framesWith(frames, (text) => matcher(text, everywhere(text)).length > 0);
	return { matches: new Set(matches), isPattern: true };
}
