// Lays the boxes out and paints them. The canvas is only as large as the window, and stays in place
// while an empty element of the graph's full height scrolls.
"use strict";

const ROW = 19; // all lengths are in CSS pixels
const NARROWEST_BOX = 2;
const WIDEST_CROWD = 24;

/**
 * Hue, saturation and lightness. Any other kind gets a hue from its name.
 * @type {Map<string, [number, number, number]>}
 */
const KIND_COLOURS = new Map([
	["native", [33, 92, 70]],
	["kernel", [6, 78, 73]],
	["python", [208, 78, 73]],
	["go", [184, 58, 64]],
	["java", [122, 42, 68]],
	["js", [54, 82, 66]],
	["ruby", [342, 72, 78]],
	["php", [236, 58, 80]],
	["perl", [160, 46, 66]],
	["dotnet", [272, 60, 79]],
	["jit", [82, 52, 66]],
	["beam", [305, 52, 77]],
	["lua", [254, 70, 72]],
	["note", [20, 12, 74]],
	["all", [215, 14, 80]],
	["process", [215, 14, 80]],
	["label", [215, 14, 80]],
]);

/**
 * @typedef {object} Tile What is drawn: one box, or a crowd of siblings too narrow to tell apart.
 * @property {Box} first
 * @property {Box} last
 * @property {number} count
 * @property {number} left
 * @property {number} right
 */

/** @param {string} text */
function hashOf(text) {
	let hash = 0;
	for (const letter of text.slice(-32)) hash = (hash * 31 + letter.charCodeAt(0)) % 1009;
	return hash / 1009;
}

/**
 * The colour of a kind. Each name has a shade of its own, so that neighbours stand apart.
 * @param {string} kind
 * @param {string} name
 */
function colourOf(kind, name = "") {
	const [hue, saturation, lightness] = KIND_COLOURS.get(kind) ?? [360 * hashOf(kind), 55, 72];
	const shade = name ? hashOf(name) - 0.5 : 0;
	return `hsl(${hue + 10 * shade}, ${saturation}%, ${lightness + 9 * shade}%)`;
}

/** What is painted over a guessed frame, whose mark may not fit. */
function makeStripes() {
	const size = 8;
	const tile = Object.assign(document.createElement("canvas"), { width: size, height: size });
	const context = /** @type {CanvasRenderingContext2D} */ (tile.getContext("2d"));
	context.fillStyle = "rgba(255, 255, 255, 0.55)";
	for (let y = 0; y < size; y++)
		for (let x = 0; x < size; x++) if ((x + y) % size < size / 2) context.fillRect(x, y, 1, 1);
	return /** @type {CanvasPattern} */ (context.createPattern(tile, "repeat"));
}

/** @param {{first: Box, last: Box}} siblings */
function weightOf({ first, last }) {
	return last.start + last.weight - first.start;
}

class Graph {
	/**
	 * @param {HTMLElement} scroller
	 * @param {HTMLElement} extent
	 * @param {HTMLCanvasElement} canvas
	 * @param {Stacks} stacks
	 */
	constructor(scroller, extent, canvas, stacks) {
		this.scroller = scroller;
		this.extent = extent;
		this.canvas = canvas;
		this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
		this.stacks = stacks;
		this.stripes = makeStripes();
		/** What fills the width. */
		this.focus = { first: stacks.root, last: stacks.root };
		/** @type {Tile[][]} By depth, and from left to right. */
		this.rows = [];
		/** @type {Tile | undefined} */
		this.marked = undefined;
		this.searching = false;
	}

	/**
	 * @param {Box} first
	 * @param {Box} last
	 */
	zoom(first, last) {
		this.focus = { first, last };
		this.layOut();
		// As near to the root as leaves most of the window to what the focus calls.
		const kept = Math.floor(this.scroller.clientHeight / ROW / 3);
		const fromRoot = Math.max(0, first.depth - kept) * ROW;
		const range = this.scroller.scrollHeight - this.scroller.clientHeight;
		this.scroller.scrollTop = this.stacks.reversed ? fromRoot : range - fromRoot;
		this.paint();
	}

	layOut() {
		const { root } = this.stacks;
		const width = this.extent.clientWidth;
		const scale = width / weightOf(this.focus);
		this.rows = [];
		this.marked = undefined;
		let row = root.weight ? [{ first: root, last: root, count: 1, left: 0, right: width }] : [];
		while (row.length) {
			this.rows.push(row);
			row = row.flatMap((tile) => this.tilesOn(tile, scale, width));
		}
		const height = Math.max(this.rows.length * ROW, this.scroller.clientHeight);
		this.extent.style.height = `${height}px`;
	}

	/**
	 * @param {Tile} parent
	 * @param {number} scale
	 * @param {number} width
	 */
	tilesOn(parent, scale, width) {
		/** @type {Tile[]} */
		const tiles = [];
		if (parent.count > 1 || parent.right - parent.left < NARROWEST_BOX) return tiles;
		/** @type {Tile | undefined} */
		let crowd;
		for (const box of this.stacks.children(parent.first)) {
			const { first, last } = this.focus;
			if (box.to <= first.from || box.from >= last.to) continue;
			const left = Math.max(0, (box.start - first.start) * scale);
			const right = Math.min(width, (box.start + box.weight - first.start) * scale);
			const narrow = right - left < NARROWEST_BOX;
			if (narrow && crowd && right - crowd.left <= WIDEST_CROWD) {
				Object.assign(crowd, { last: box, count: crowd.count + 1, right });
			} else {
				const tile = { first: box, last: box, count: 1, left, right };
				tiles.push(tile);
				crowd = narrow ? tile : undefined;
			}
		}
		return tiles;
	}

	/**
	 * Where a row begins on the canvas. Callers hang from the top, and callees rise from the bottom.
	 * @param {number} depth
	 */
	topOf(depth) {
		const top = this.stacks.reversed ? depth * ROW : this.extent.clientHeight - (depth + 1) * ROW;
		return top - this.scroller.scrollTop;
	}

	/**
	 * @param {number} x
	 * @param {number} y
	 */
	tileAt(x, y) {
		const fromRoot = Math.floor((y - this.topOf(0)) / ROW);
		const row = this.rows[this.stacks.reversed ? fromRoot : -fromRoot];
		return row?.find((tile) => tile.left <= x && x < tile.right);
	}

	/**
	 * Where an arrow key leads. Away from the root, that is the widest of the tile's children.
	 * @param {Tile} tile
	 * @param {string} key
	 * @returns {Tile | undefined}
	 */
	neighbour(tile, key) {
		const { depth, parent } = tile.first;
		const row = this.rows[depth];
		if (key === "ArrowLeft") return row[row.indexOf(tile) - 1];
		if (key === "ArrowRight") return row[row.indexOf(tile) + 1];
		if (key !== "ArrowUp" && key !== "ArrowDown") return undefined;
		if ((key === "ArrowUp") === this.stacks.reversed)
			return this.rows[depth - 1]?.find(({ first }) => first === parent);
		const children = this.rows[depth + 1]?.filter(({ first }) => first.parent === tile.first);
		return children?.sort((a, b) => weightOf(b) - weightOf(a))[0];
	}

	/** @param {Tile} tile */
	scrollTo(tile) {
		const top = this.topOf(tile.first.depth);
		const below = top + ROW - this.scroller.clientHeight;
		this.scroller.scrollTop += Math.min(0, top) + Math.max(0, below);
	}

	paint() {
		const { canvas, context } = this;
		const [width, height] = [this.extent.clientWidth, this.scroller.clientHeight];
		const style = getComputedStyle(canvas);
		canvas.width = Math.round(width * devicePixelRatio);
		canvas.height = Math.round(height * devicePixelRatio);
		canvas.style.width = `${width}px`;
		canvas.style.height = `${height}px`;
		context.scale(devicePixelRatio, devicePixelRatio);
		context.font = `${style.fontSize} ${style.fontFamily}`;
		context.textBaseline = "middle";
		const colours = {
			match: style.getPropertyValue("--match"),
			ink: style.getPropertyValue("--ink"),
			frameInk: style.getPropertyValue("--frame-ink"),
		};
		this.rows.forEach((row, depth) => {
			const top = this.topOf(depth);
			if (top > -ROW && top < height) row.forEach((tile) => this.paintTile(tile, top, colours));
		});
		if (this.marked) {
			const { first, left, right } = this.marked;
			context.globalAlpha = 1;
			context.strokeStyle = colours.ink;
			context.strokeRect(left + 0.5, this.topOf(first.depth) + 0.5, right - left - 1, ROW - 2);
		}
	}

	/**
	 * @param {Tile} tile
	 * @param {number} top
	 * @param {{match: string, ink: string, frameInk: string}} colours
	 */
	paintTile({ first, last, count, left, right }, top, colours) {
		const { context, stacks } = this;
		const { kind, name, mark } = first.frame;
		const narrow = count > 1 || right - left < NARROWEST_BOX;
		// What is too narrow to be drawn must not hide a match.
		const matches = narrow
			? this.searching && stacks.holdsMatch(first, last)
			: stacks.matches.has(first.frame);
		const faded = !matches && (this.searching || first.depth < this.focus.first.depth);
		const x = Math.round(left);
		const width = Math.max(1, Math.round(right) - x - (right - left > 4 ? 1 : 0));
		context.globalAlpha = faded ? 0.35 : narrow && !matches ? 0.6 : 1;
		context.fillStyle = matches ? colours.match : colourOf(kind, name);
		context.fillRect(x, top, width, ROW - 1);
		if (mark && !narrow) {
			context.fillStyle = this.stripes;
			context.fillRect(x, top, width, ROW - 1);
		}
		if (narrow || width < 28) return;
		context.globalAlpha = faded ? 0.75 : 1;
		context.fillStyle = faded ? colours.ink : colours.frameInk;
		const line = first.frame.line ? `:${first.frame.line}` : "";
		context.fillText(this.shortened(name + line + mark, width - 8), x + 4, top + ROW / 2);
	}

	/**
	 * @param {string} text
	 * @param {number} room
	 */
	shortened(text, room) {
		const fits = (/** @type {string} */ part) => this.context.measureText(part).width <= room;
		if (text.length < room && fits(text)) return text;
		let [fitting, tooMany] = [0, Math.min(text.length, room)];
		while (fitting + 1 < tooMany) {
			const length = (fitting + tooMany) >> 1;
			if (fits(`${text.slice(0, length)}…`)) fitting = length;
			else tooMany = length;
		}
		return `${text.slice(0, fitting)}…`;
	}
}
