// Labels a table from Node.js: node wrapper.js points.csv labels.csv
// It starts fastrecover, which starts this file again as its oracle.
const { spawnSync } = require("node:child_process");
const readline = require("node:readline");

// A real one would run a model or ask a service.
const classify = ([x]) => (x < 0 ? "left" : "right");

if (process.argv[2] === "--oracle") {
  readline.createInterface({ input: process.stdin }).on("line", (line) => {
    console.log(JSON.stringify({ labels: JSON.parse(line).points.map(classify) }));
  });
} else {
  const [input, output] = process.argv.slice(2);
  const command = `"${process.execPath}" "${__filename}" --oracle`;
  const options = ["--hull-margin", "0.5", "--command", command, "--output", output, "--json"];
  const run = spawnSync("fastrecover", ["recover", input, ...options], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  if (run.error) throw run.error;
  if (run.status !== 0) process.exit(run.status ?? 1);
  const summary = JSON.parse(run.stdout);
  console.log(`${summary.rows} rows labelled from ${summary.n_queries} questions`);
}
