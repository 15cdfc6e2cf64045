// Each way to name a function that a minifier renames. Types make the lines differ from the output.
interface Shape {
  radius: number;
  area(): number;
}

type Hit = () => void;

let hit: Hit;

export function onHit(given: Hit): void {
  hit = given;
}

// Minified, its parameter can get the function's own name.
function declared(value: number): number {
  hit();
  return value + 1;
}

const arrow = (value: number): number =>
  declared(value) + 1;

const expression = function (value: number): number {
  const first = arrow(value);

  return first + arrow(first);
};

export class Circle implements Shape {
  radius: number;

  area(): number {
    return expression(this.radius) * 3;
  }

  constructor(radius: number) {
    this.radius = declared(radius);
  }
}

export function measure(shape: Shape): number {
  let sum = 0;

  for (const each of [shape]) sum += ((it: Shape) => it.area())(each);
  return sum;
}
