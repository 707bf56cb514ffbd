// A button that starts and stops recording.

import { showError } from "./dom.js";

// A browser's voice processing would remove the very sounds that the model listens for.
const RAW_AUDIO = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

export function setUpMicrophone(button, onrecorded) {
  let recorder;

  function showState(isOn) {
    button.textContent = isOn ? "Stop recording" : "Record";
    button.ariaPressed = isOn;
  }

  async function start() {
    let stream;
    const release = () => stream?.getTracks().forEach((track) => track.stop());
    button.disabled = true; // A second click would open a second stream, which nothing could stop.
    try {
      stream = await navigator.mediaDevices.getUserMedia({ audio: RAW_AUDIO });
      recorder = new MediaRecorder(stream, { audioBitsPerSecond: 192000 });
      recorder.ondataavailable = (event) => onrecorded(new File([event.data], "Microphone"));
      recorder.onstop = () => (release(), showState(false));
      recorder.start();
      showState(true);
    } catch (error) {
      release();
      showError(`The microphone cannot be used: ${error.message}`);
    }
    button.disabled = false;
  }

  // The second click of a double click is not a wish to stop.
  button.onclick = (event) => event.detail < 2 && (recorder?.state === "recording" ? recorder.stop() : start());
}
