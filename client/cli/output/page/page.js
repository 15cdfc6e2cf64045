// The controls around the graph. Names come from traced processes, so they reach the document only
// through textContent.
"use strict";

const SCALES = {
	nanoseconds: { step: 1000, names: ["ns", "µs", "ms", "s"] },
	bytes: { step: 1024, names: ["B", "KiB", "MiB", "GiB", "TiB"] },
};

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function element(id, type) {
	const found = document.getElementById(id);
	if (!(found instanceof type)) throw new Error(`the page has no ${type.name} #${id}`);
	return found;
}

/**
 * @param {string} id
 * @param {string} text
 */
function setText(id, text) {
	element(id, HTMLElement).textContent = text;
}

/**
 * @param {number} value
 * @param {Column["unit"]} unit
 */
function amountOf(value, unit) {
	if (unit === "count") return value.toLocaleString("en");
	const { step, names } = SCALES[unit];
	let at = 0;
	for (; value >= step - 0.5 && at + 1 < names.length; at++) value /= step;
	return `${value.toFixed(!at || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${names[at]}`;
}

/**
 * @param {number} count
 * @param {string} plural
 */
function counted(count, plural) {
	return `${amountOf(count, "count")} ${count === 1 ? plural.replace(/s$/, "") : plural}`;
}

/** @param {string[]} parts */
function joined(parts) {
	return parts.filter((part) => part).join("  ·  ");
}

/**
 * @param {number} part
 * @param {number} whole
 */
function percentOf(part, whole) {
	const percent = whole ? (100 * part) / whole : 0;
	return `${percent && percent < 0.1 ? percent.toPrecision(1) : percent.toFixed(1)}%`;
}

/** @param {Frame} frame */
function placeOf({ kind, module, file, line }) {
	return joined([kind, module, file + (file && line ? `:${line}` : "")]);
}

class Page {
	/** @param {Recording} recording */
	constructor(recording) {
		this.recording = recording;
		this.frames = readFrames(recording);
		this.column = recording.columns[recording.mainColumn];
		/** @type {Set<string>} */
		this.hiddenKinds = new Set();
		this.reversed = false;
		/** @type {number[][]} The path that is zoomed into, from the outermost and the innermost. */
		this.zooms = [[], []];
		this.total = 0;
		this.searchBox = element("search", HTMLInputElement);
		this.graph = new Graph(
			element("scroller", HTMLElement),
			element("extent", HTMLElement),
			element("graph", HTMLCanvasElement),
			this.makeStacks([], false),
		);
		this.reserveFooter();
		this.connectControls();
		this.connectGraph();
		this.showColumn();
		this.show();
	}

	/** The graph would move under the pointer if the footer grew. */
	reserveFooter() {
		const texts = this.frames.map((frame) => `${frame.name}${frame.mark}   ${placeOf(frame)}`);
		setText("room", texts.reduce((most, text) => (text.length > most.length ? text : most), ""));
	}

	/**
	 * @param {number[]} values
	 * @param {boolean} reversed
	 */
	makeStacks(values, reversed) {
		return new Stacks(this.recording.nodes, this.frames, values, this.hiddenKinds, reversed);
	}

	/** A zoom in the other direction stays in force: only its stacks are shown, under its name. */
	show() {
		const { column, reversed, zooms } = this;
		const otherZoom = zooms[Number(!reversed)];
		const other = otherZoom.length ? this.makeStacks(column.values, !reversed) : undefined;
		const scope = other?.boxAt(otherZoom);
		const values = other && scope ? other.valuesIn(scope) : column.values;
		const stacks = this.makeStacks(values, reversed);
		const focus = stacks.boxAt(zooms[Number(reversed)]);
		if (scope) stacks.root.frame = { ...ROOT_FRAME, name: scope.frame.name };
		this.graph.stacks = stacks;
		this.search();
		this.focus(focus, focus);
	}

	/**
	 * @param {Box} first
	 * @param {Box} last
	 */
	focus(first, last) {
		this.graph.zoom(first, last);
		element("reset", HTMLButtonElement).disabled = !first.parent && !this.zooms.flat().length;
		this.describe();
	}

	/**
	 * @param {Box} first
	 * @param {Box} last
	 */
	zoom(first, last) {
		if (!first.parent) return this.resetZoom();
		const path = this.graph.stacks.pathTo(first === last ? first : first.parent);
		this.zooms[Number(this.reversed)] = path;
		this.focus(first, last);
	}

	resetZoom() {
		this.zooms = [[], []];
		this.show();
	}

	search() {
		const { stacks } = this.graph;
		const query = this.searchBox.value;
		let [found, problem] = [{ matches: new Set(), isPattern: false }, ""];
		try {
			if (query) found = findFrames(this.frames, query);
		} catch (error) {
			problem = `Invalid pattern: ${String(error).split(": ").pop()}`;
		}
		const weight = stacks.search(found.matches);
		const isHidden = [...found.matches].some(({ kind }) => this.hiddenKinds.has(kind));
		if (found.matches.size && !weight)
			problem = isHidden ? "Only in hidden kinds" : "Only outside this column or zoom";
		const share = `${this.amount(weight)} (${percentOf(weight, stacks.root.weight)})`;
		this.graph.searching = query !== "";
		setText("matched", query && (weight ? share : problem || "No match"));
		const how = found.isPattern ? "as a pattern" : "";
		setText("how", joined([how, weight && isHidden ? "more in hidden kinds" : ""]));
	}

	/** @param {1 | -1} step */
	goToMatch(step) {
		const matches = this.graph.stacks.outermostMatches();
		const at = matches.indexOf(this.graph.focus.first);
		const next = matches.at(at < 0 ? Math.min(step, 0) : (at + step) % matches.length);
		if (!next) return;
		this.zoom(next, next);
		setText("how", `match ${matches.indexOf(next) + 1} of ${matches.length}`);
	}

	/** @param {number} weight */
	amount(weight) {
		const { name, unit } = this.column;
		return unit === "count" ? counted(weight, name) : amountOf(weight, unit);
	}

	/** The totals, and the legend with the share of the stacks that end in each kind. */
	showColumn() {
		const { nodes, startMs, durationNs } = this.recording;
		const kinds = new Map(this.frames.filter(isCode).map((frame) => [frame.kind, 0]));
		let [total, count] = [0, 0];
		this.column.values.forEach((value, node) => {
			if (!value) return;
			const { kind } = this.frames[nodes[2 * node + 1]];
			const sum = kinds.get(kind);
			if (sum !== undefined) kinds.set(kind, sum + value);
			total += value;
			count++;
		});
		const { name, title } = this.column;
		const hasOthers = this.recording.columns.some(({ values }) => values.some(Boolean));
		const otherwise = `${title}: none. No stack has any ${name}, but other columns have values.`;
		this.total = total;
		document.title = `${title} - flame graph`;
		setText("title", title);
		setText("empty", hasOthers ? otherwise : "Nothing was recorded.");
		element("empty", HTMLElement).hidden = total > 0;
		const stacks = counted(count, "stacks");
		const duration = amountOf(durationNs, "nanoseconds");
		setText("totals", `${this.amount(total)} in ${stacks}, recorded over ${duration}`);
		element("totals", HTMLElement).title = `From ${new Date(startMs).toLocaleString()}`;
		const keys = [...kinds].map(([kind, sum]) => this.legendKey(kind, percentOf(sum, total)));
		element("legend", HTMLElement).replaceChildren(...keys);
	}

	/**
	 * @param {string} kind
	 * @param {string} share
	 */
	legendKey(kind, share) {
		const button = document.createElement("button");
		const dot = document.createElement("i");
		const small = document.createElement("small");
		const showState = () => button.setAttribute("aria-pressed", `${!this.hiddenKinds.has(kind)}`);
		dot.style.background = colourOf(kind);
		small.textContent = share;
		button.append(dot, kind, small);
		button.value = kind;
		button.title = `${share} is in stacks that end in a ${kind} frame. Click to hide or show them.`;
		button.onclick = () => {
			if (!this.hiddenKinds.delete(kind)) this.hiddenKinds.add(kind);
			showState();
			this.show();
		};
		showState();
		return button;
	}

	/** Fills the footer, for the marked tile or else for what is zoomed into. */
	describe() {
		const { marked, focus, stacks } = this.graph;
		const { first, last } = marked ?? focus;
		const weight = weightOf({ first, last });
		const { name, mark } = first.frame;
		const parts = [this.amount(weight), `${percentOf(weight, this.total)} of all`];
		if (marked && focus.first.parent && first.depth > focus.first.depth)
			parts.push(`${percentOf(weight, weightOf(focus))} of the zoom`);
		if (first === last && first.parent && !stacks.reversed)
			parts.push(`${this.amount(stacks.ownWeight(first))} in itself`);
		if (!first.parent) parts.push("click a frame to zoom");
		setText("name", first === last ? name + mark : `${name} … ${last.frame.name}`);
		setText("place", first !== last ? "narrow frames" : first.parent ? placeOf(first.frame) : "");
		setText("weight", joined(parts));
	}

	/** @param {Tile | undefined} tile */
	mark(tile) {
		if (tile === this.graph.marked) return;
		this.graph.marked = tile;
		this.graph.canvas.style.cursor = tile ? "pointer" : "";
		this.graph.paint();
		this.describe();
	}

	connectControls() {
		const { columns, mainColumn } = this.recording;
		const select = element("column", HTMLSelectElement);
		const reverse = element("reverse", HTMLButtonElement);
		select.append(...columns.map((column) => new Option(column.name)));
		select.selectedIndex = mainColumn;
		select.hidden = columns.length < 2;
		select.onchange = () => {
			this.column = columns[select.selectedIndex];
			this.showColumn();
			this.show();
		};
		reverse.onclick = () => {
			this.reversed = !this.reversed;
			reverse.setAttribute("aria-pressed", `${this.reversed}`);
			this.show();
		};
		element("reset", HTMLButtonElement).onclick = () => this.resetZoom();
		this.searchBox.oninput = () => {
			this.search();
			this.graph.paint();
		};
		this.searchBox.onkeydown = (event) => {
			if (event.key === "Enter") this.goToMatch(event.shiftKey ? -1 : 1);
		};
		document.onkeydown = (event) => {
			const typing = event.target === this.searchBox;
			const find = (event.ctrlKey || event.metaKey) && event.key === "f";
			if (find || (event.key === "/" && !typing)) {
				event.preventDefault();
				this.searchBox.focus();
				this.searchBox.select();
			} else if (event.key === "Escape" && !(typing && this.searchBox.value)) {
				this.resetZoom();
			}
		};
	}

	connectGraph() {
		const { graph } = this;
		const { canvas, scroller } = graph;
		/** @type {[number, number] | undefined} Where it is, while it chooses what is marked. */
		let pointer;
		canvas.onmousemove = canvas.onwheel = (/** @type {MouseEvent} */ event) => {
			pointer = [event.offsetX, event.offsetY];
			this.mark(graph.tileAt(...pointer));
		};
		canvas.onmouseleave = () => this.mark((pointer = undefined));
		canvas.onclick = (event) => {
			pointer = undefined;
			const tile = graph.tileAt(event.offsetX, event.offsetY);
			if (tile) this.zoom(tile.first, tile.last);
		};
		canvas.onkeydown = (event) => {
			const from = graph.marked ?? graph.rows[graph.focus.first.depth]?.[0];
			const to = from && graph.neighbour(from, event.key);
			if (from && event.key === "Enter") this.zoom(from.first, from.last);
			if (event.key.startsWith("Arrow")) event.preventDefault();
			if (!to) return;
			pointer = undefined;
			graph.scrollTo(to);
			this.mark(to);
		};
		scroller.onscroll = () => {
			if (pointer) this.mark(graph.tileAt(...pointer));
			graph.paint();
		};
		matchMedia("(prefers-color-scheme: dark)").onchange = () => graph.paint();
		window.onresize = () => this.focus(graph.focus.first, graph.focus.last);
	}
}

new Page(JSON.parse(element("recording", HTMLScriptElement).text));
