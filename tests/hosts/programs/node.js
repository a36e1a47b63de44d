// node.js MODEL [worker | profile PREFIX]: five runs, and then three more in a worker thread.
const ort = require("onnxruntime-node");
const { Worker, isMainThread } = require("node:worker_threads");

async function work(runs, runOptions, profileFilePrefix) {
  const options = profileFilePrefix ? { enableProfiling: true, profileFilePrefix } : {};
  const session = await ort.InferenceSession.create(process.argv[2], options);
  for (let n = 1; n <= runs; n++) {
    const ids = BigInt64Array.from({ length: n }, (_, at) => BigInt(at));
    const feeds = { tokens: new ort.Tensor("int64", ids, [n]) };
    for (const name of session.inputNames.slice(1)) {
      feeds[name] = new ort.Tensor("float32", new Float32Array(2 * 256).fill(0.5), [2, 256]);
    }
    const { logits } = await session.run(feeds, runOptions);
    console.log(Buffer.from(logits.data.buffer).toString("hex"));
  }
  if (profileFilePrefix) session.endProfiling();
  await session.release();
}

async function main() {
  if (!isMainThread) return work(3, { tag: "from the worker" });
  const [model, mode, prefix] = process.argv.slice(2);
  await work(5, {}, prefix);
  if (mode === "worker") new Worker(__filename, { argv: [model] });
}

main();
