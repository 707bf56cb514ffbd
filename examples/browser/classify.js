// Runs a model from `earmark export --decisions` in a browser.
import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

/** Loads NAME.onnx and NAME.json, and gives a function from an audio file to its answer. */
export async function load(name) {
  const { labels, sample_rate, channels } = await (await fetch(`${name}.json`)).json();
  const session = await ort.InferenceSession.create(`${name}.onnx`);

  return async (file) => {
    // The browser decodes, and resamples to the context's rate.
    const context = new OfflineAudioContext(1, 1, sample_rate);
    const sound = await context.decodeAudioData(await file.arrayBuffer());
    const { length, numberOfChannels } = sound;
    const samples = new Float32Array(channels * length);
    if (channels === 1) {
      for (let c = 0; c < numberOfChannels; c++) {
        sound.getChannelData(c).forEach((value, i) => (samples[i] += value / numberOfChannels));
      }
    } else {
      for (let c = 0; c < channels; c++) {
        samples.set(sound.getChannelData(c % numberOfChannels), c * length);
      }
    }
    const audio = new ort.Tensor("float32", samples, [1, channels, length]);
    const { label, confidence, probabilities } = await session.run({ audio });
    return {
      label: labels[label.data[0]] ?? "unknown", // The index is -1 for none of the classes.
      confidence: confidence.data[0],
      scores: Object.fromEntries(labels.map((own, i) => [own, probabilities.data[i]])),
    };
  };
}
