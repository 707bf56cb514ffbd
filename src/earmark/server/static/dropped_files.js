// The files of a drop, with the audio in any folders.

export const MAX_FILES = 1000;

// Returns at most `limit` + 1 files. It must be called during the drop, after which the browser withdraws them.
export async function droppedFiles(dataTransfer, audioSuffixes, limit) {
  const items = [...dataTransfer.items].filter((item) => item.kind === "file");
  const dropped = items.map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const files = [];

  async function addFolder(folder) {
    for (const entry of await entriesOf(folder)) {
      if (files.length > limit || entry.name.startsWith(".")) continue;
      if (entry.isDirectory) await addFolder(entry);
      else if (audioSuffixes.some((suffix) => entry.name.toLowerCase().endsWith(suffix))) {
        const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
        files.push(new File([file], entry.fullPath.slice(1)));
      }
    }
  }

  for (const { entry, file } of dropped) entry?.isDirectory ? await addFolder(entry) : files.push(file);
  return files;
}

async function entriesOf(folder) {
  const [reader, entries] = [folder.createReader(), []];
  for (;;) {
    const batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!batch.length) return entries.sort((a, b) => a.name.localeCompare(b.name));
    entries.push(...batch);
  }
}
