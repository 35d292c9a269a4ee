import { type File, nameOf, parentOf, Refusal } from "./disk";
import type { Program, Shell } from "./shell";
import { NotModelled } from "./syntax";

export const operands = (args: readonly string[]): string[] => args.filter((arg) => !arg.startsWith("-"));

function eachPath(act: (path: string, shell: Shell) => void): Program {
  return (args, _, shell) => operands(args).forEach((path) => act(shell.path(path), shell));
}

/** For a program whose last operand is a new name, or a folder to put things in. */
function fromTo(act: (from: string, to: string, shell: Shell) => void): Program {
  return (args, _, shell) => {
    const paths = operands(args).map((path) => shell.path(path));
    const to = paths.pop()!;
    for (const from of paths) act(from, shell.host.disk.list(to) ? `${to}/${nameOf(from)}` : to, shell);
  };
}

function existing(path: string, { host }: Shell): File {
  const file = host.disk.file(path);
  if (!file) throw new Refusal(`${path}: No such file or directory`);
  return file;
}

function copy(from: string, to: string, shell: Shell): void {
  const { disk } = shell.host;
  const names = disk.list(from);
  if (names) {
    disk.makeFolder(to);
    return names.forEach((name) => copy(`${from}/${name}`, `${to}/${name}`, shell));
  }
  const { text, isExecutable } = existing(from, shell);
  disk.open(to)(text);
  disk.setExecutable(to, isExecutable);
}

export const FILE_TOOLS: Readonly<Record<string, Program>> = {
  mkdir: eachPath((path, { host }) => host.disk.makeFolder(path)),
  touch(args, _, shell) {
    const { disk } = shell.host;
    if (!args.includes("-t")) return operands(args).forEach((path) => disk.open(shell.path(path), true));
    // Only as `touch -c -t STAMP FILE…`, and to the year.
    const [stamp, ...paths] = operands(args) as [string, ...string[]];
    for (const path of paths.map((name) => shell.path(name))) {
      const file = disk.file(path);
      if (file) disk.link(path, Object.assign(file, { modifiedAt: Date.UTC(Number(stamp.slice(0, 4))) }));
    }
  },
  mkfifo: eachPath((path, { host }) => host.disk.open(path)),
  cp: fromTo(copy),
  mv: fromTo((from, to, { host }) => host.disk.move(from, to)),
  ln: fromTo((from, to, shell) => shell.host.disk.link(to, existing(from, shell))),
  dirname: ([path], { out }) => out(`${parentOf(path!)}\n`),
  rm(args, _, shell) {
    for (const path of operands(args).map((name) => shell.path(name))) {
      if (!/^-r?f/.test(args[0]!) && !shell.host.disk.find(path)) throw new Refusal(`cannot remove ${path}`);
      shell.host.disk.remove(path);
    }
  },
  rmdir: eachPath((path, { host }) => host.disk.list(path)?.length === 0 && host.disk.remove(path)),
  chmod([mode, ...paths], _, shell) {
    for (const path of paths) shell.host.disk.setExecutable(shell.path(path), /^0?7|\+x/.test(mode!));
  },
  sync(args, _, shell) {
    const { disk } = shell.host;
    if (args.length === 0 || args[0] === "-f") return disk.sync();
    const files = args.map((path) => disk.find(shell.path(path)));
    for (const file of files) if (file && !(file instanceof Map)) file.dirtySince = undefined;
    return Number(files.includes(undefined));
  },
  ls([path = "."], { out }, shell) {
    const names = shell.host.disk.list(shell.path(path));
    if (!names) throw new Refusal(`cannot access ${path}`);
    for (const name of names) if (!name.startsWith(".")) out(`${name}\n`);
  },
  stat(args, { out }, shell) {
    const format = args[args.indexOf("-c") + 1];
    const file = shell.host.disk.file(shell.path(args.at(-1)!));
    if (format === "%i %s %a %y") return file ? out(`${file.isExecutable} ${encodeURIComponent(file.text)}\n`) : 1;
    if (format === "%Z %n" && !file) return 1;
    if (format === "%Y") return file ? out(`${Math.floor((file.modifiedAt ?? 0) / 1000)}\n`) : 1;
    if (format !== "%Y %s") throw new NotModelled(`stat ${args.join(" ")}`);
    out(`0 ${shell.read(args.at(-1)!).length}\n`);
  },
  tee([path], { input, out }, shell) {
    out(input.text);
    shell.host.disk.open(shell.path(path!))(input.text);
  },
};
