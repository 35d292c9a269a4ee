const at =
  (level: string) =>
  (message: string): void => {
    const time = new Date().toISOString().replace(/\.\d+/, "");
    process.stderr.write(`time="${time}" level=${level} msg=${JSON.stringify(message)}\n`);
  };

export const log = { info: at("info"), warn: at("warning"), error: at("error"), fatal: at("fatal") };

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export const notImitated = (what: string): Error => new Error(`${what} is not imitated by the lab's stand-in for k3s`);
