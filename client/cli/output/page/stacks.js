// The recording's stacks, and the tree of boxes over them. A box is split into its children only
// when it is first drawn, so the work follows the size of the window, not that of the recording.
"use strict";

/**
 * @typedef {object} Recording What html.c writes.
 * @property {number} startMs
 * @property {number} durationNs
 * @property {string[]} strings
 * @property {[string, number, number, number, number, 1?][]} frames The kind; the name, module and
 *     file as indexes into `strings`; the line; and whether it is guessed.
 * @property {number[]} nodes Two for each node of the call tree: how far back its parent is, and its
 *     frame. The parent of the outermost is -1.
 * @property {Column[]} columns
 * @property {number} mainColumn
 *
 * @typedef {object} Column
 * @property {string} name
 * @property {string} title
 * @property {"count" | "nanoseconds" | "bytes"} unit
 * @property {number[]} values For each node, the sum of the samples that end there.
 *
 * @typedef {object} Frame
 * @property {string} kind
 * @property {string} name
 * @property {string} module
 * @property {string} file
 * @property {number} line
 * @property {string} mark What follows the name: " [guessed]", or nothing.
 *
 * @typedef {object} Box The stacks that begin with the same `depth` frames.
 * @property {Frame} frame The last of those.
 * @property {Box | null} parent
 * @property {number} depth
 * @property {number} from Where its stacks are in `Stacks.order`.
 * @property {number} to
 * @property {number} start The weight of all that is left of it.
 * @property {number} weight
 * @property {Box[] | null} children
 */

const GUESSED = "[guessed]";

/** @type {Frame} */
const ROOT_FRAME = { kind: "all", name: "all", module: "", file: "", line: 0, mark: "" };

/** @param {Frame} frame */
function isCode(frame) {
	return !["all", "process", "label", "note"].includes(frame.kind);
}

/**
 * @param {Recording} recording
 * @returns {Frame[]}
 */
function readFrames({ frames, strings }) {
	return frames.map(([kind, name, module, file, line, guessed]) => ({
		kind,
		name: strings[name],
		module: strings[module],
		file: strings[file],
		line,
		mark: guessed ? ` ${GUESSED}` : "",
	}));
}

class Stacks {
	/**
	 * @param {number[]} nodes As in a Recording.
	 * @param {Frame[]} frames
	 * @param {number[]} values
	 * @param {Set<string>} hiddenKinds
	 * @param {boolean} reversed Whether stacks begin with their innermost frame.
	 */
	constructor(nodes, frames, values, hiddenKinds, reversed) {
		const shown = frames.map((frame) => !hiddenKinds.has(frame.kind));
		const depths = new Int32Array(values.length);
		/** @type {number[]} */
		const leaves = [];
		values.forEach((value, node) => {
			const parent = node - nodes[2 * node];
			depths[node] = (parent < 0 ? 0 : depths[parent]) + Number(shown[nodes[2 * node + 1]]);
			if (value > 0) leaves.push(node);
		});

		this.nodes = nodes;
		this.frames = frames;
		this.shown = shown;
		this.leaves = leaves;
		this.reversed = reversed;
		this.weights = Float64Array.from(leaves, (leaf) => values[leaf]);
		/** Stack `i` is `paths[offsets[i]]` up to `paths[offsets[i + 1]]`, as indexes of frames. */
		this.offsets = new Uint32Array(leaves.length + 1);
		leaves.forEach((leaf, i) => (this.offsets[i + 1] = this.offsets[i] + depths[leaf]));
		this.paths = new Int32Array(this.offsets[leaves.length]);
		leaves.forEach((leaf, i) => {
			let at = reversed ? this.offsets[i] : this.offsets[i + 1] - 1;
			for (let node = leaf; node >= 0; node -= nodes[2 * node]) {
				const frame = nodes[2 * node + 1];
				if (shown[frame]) this.paths[reversed ? at++ : at--] = frame;
			}
		});
		/** The stacks from left to right, as far as boxes have been split. */
		this.order = Int32Array.from(leaves.keys());
		/** For each stack, the depth of its last frame that matches the search, or 0. */
		this.matchDepths = new Int32Array(leaves.length);
		/** @type {Set<Frame>} */
		this.matches = new Set();
		/** @type {Box} */
		this.root = {
			frame: ROOT_FRAME,
			parent: null,
			depth: 0,
			from: 0,
			to: leaves.length,
			start: 0,
			weight: this.weights.reduce((sum, weight) => sum + weight, 0),
			children: null,
		};
	}

	/**
	 * In the order of their names. Stacks that end in `box` come after them.
	 * @param {Box} box
	 * @returns {Box[]}
	 */
	children(box) {
		if (box.children) return box.children;
		/** @type {Map<number, number[]>} */
		const groups = new Map();
		const ending = [];
		for (const stack of this.order.subarray(box.from, box.to)) {
			const at = this.offsets[stack] + box.depth;
			if (at === this.offsets[stack + 1]) ending.push(stack);
			else if (!groups.get(this.paths[at])?.push(stack)) groups.set(this.paths[at], [stack]);
		}
		this.order.set(ending, box.to - ending.length);

		const sorted = [...groups].sort(([a], [b]) => {
			const [left, right] = [this.frames[a], this.frames[b]];
			if (left.name === right.name) return left.line - right.line;
			return left.name < right.name ? -1 : 1;
		});
		let { from, start } = box;
		box.children = sorted.map(([frame, stacks]) => {
			const weight = stacks.reduce((sum, stack) => sum + this.weights[stack], 0);
			const place = { depth: box.depth + 1, from, to: from + stacks.length, start, weight };
			this.order.set(stacks, from);
			from = place.to;
			start += weight;
			return { frame: this.frames[frame], parent: box, children: null, ...place };
		});
		return box.children;
	}

	/**
	 * The weight of the stacks that end in `box`.
	 * @param {Box} box
	 */
	ownWeight(box) {
		return this.children(box).reduce((rest, child) => rest - child.weight, box.weight);
	}

	/**
	 * The frames that lead to `box`, with the hidden ones of one of its stacks.
	 * @param {Box} box
	 */
	pathTo(box) {
		const path = [];
		for (let node = this.leaves[this.order[box.from]]; node >= 0; node -= this.nodes[2 * node])
			path.push(this.nodes[2 * node + 1]);
		if (!this.reversed) path.reverse();
		let depth = 0;
		return path.filter((frame) => depth < box.depth && ((depth += Number(this.shown[frame])), true));
	}

	/**
	 * The box that such a path leads to, or the last that there is on the way.
	 * @param {number[]} path
	 */
	boxAt(path) {
		let box = this.root;
		for (const frame of path.filter((it) => this.shown[it])) {
			const next = this.children(box).find((child) => child.frame === this.frames[frame]);
			if (!next) break;
			box = next;
		}
		return box;
	}

	/**
	 * As a column's `values`, with only the stacks of `box`.
	 * @param {Box} box
	 */
	valuesIn(box) {
		const values = Array(this.nodes.length / 2).fill(0);
		for (const stack of this.order.subarray(box.from, box.to))
			values[this.leaves[stack]] = this.weights[stack];
		return values;
	}

	/**
	 * Returns the weight of the stacks that have a matching frame.
	 * @param {Set<Frame>} matches
	 */
	search(matches) {
		const matching = this.frames.map((frame) => matches.has(frame));
		let weight = 0;
		this.matches = matches;
		this.weights.forEach((stackWeight, stack) => {
			const first = this.offsets[stack];
			let end = this.matches.size ? this.offsets[stack + 1] : first;
			while (end > first && !matching[this.paths[end - 1]]) end--;
			this.matchDepths[stack] = end - first;
			if (end > first) weight += stackWeight;
		});
		return weight;
	}

	/**
	 * Whether a match lies in `first`, `last` or a sibling between them, or further in.
	 * @param {Box} first
	 * @param {Box} last
	 */
	holdsMatch(first, last) {
		const stacks = this.order.subarray(first.from, last.to);
		return stacks.some((stack) => this.matchDepths[stack] >= first.depth);
	}

	/** The matching boxes that lie in no other, the heaviest first. */
	outermostMatches() {
		const found = [];
		const waiting = [this.root];
		for (let box; (box = waiting.pop()); ) {
			if (this.matches.has(box.frame)) found.push(box);
			else if (this.holdsMatch(box, box)) this.children(box).forEach((it) => waiting.push(it));
		}
		return found.sort((a, b) => b.weight - a.weight || a.start - b.start);
	}
}
