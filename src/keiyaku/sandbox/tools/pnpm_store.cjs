// pnpm loads this in a sandbox, before it reads node_modules. pnpm.py says why.
// It exports no hook, so it leaves no mark in the lock file.
const fs = require("fs");
const path = require("path");

const sandboxStore = process.env.pnpm_config_store_dir;
const usersStore = process.env.KEIYAKU_PNPM_STORE;

// The file is YAML or JSON, by pnpm's version. The last part of the path is the store's format.
const NOTED = /^(\s*"?storeDir"?: )["']?(.*)(\/v\d+)["']?(,?)$/m;

function rename(from, to) {
  let directory = process.cwd();
  while (directory !== path.dirname(directory)) {
    renameIn(path.join(directory, "node_modules", ".modules.yaml"), from, to);
    directory = path.dirname(directory);
  }
}

function renameIn(file, from, to) {
  try {
    const text = fs.readFileSync(file, "utf8");
    const [line, key, store, format, comma] = text.match(NOTED);
    if (path.resolve(store) === path.resolve(from)) {
      const renamed = key + JSON.stringify(path.resolve(to) + format) + comma;
      fs.writeFileSync(file, text.replace(line, () => renamed));
    }
  } catch {
    // There is no such file here, or it is not this sandbox's to write.
  }
}

if (sandboxStore && usersStore) {
  rename(usersStore, sandboxStore);
  process.on("exit", () => rename(sandboxStore, usersStore));
}
