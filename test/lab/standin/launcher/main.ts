import { spawnSync } from "node:child_process";
import { runAgent } from "./agent";
import { loadConfig } from "./config";
import { CONTAINERD_SOCKET } from "./containerd";
import { log, messageOf, notImitated } from "./log";
import { redirectLog } from "./log-file";
import { exitFatally, stopService } from "./parts";
import { ADMIN_KUBECONFIG } from "./paths";
import { COMMIT, RELEASE, kubernetesProgram } from "./release";
import { runReset } from "./reset";
import { runCertificateCommand, runTokenCommand } from "./rotate";
import { runServer } from "./server";
import { runSnapshotCommand } from "./snapshot";
import { unpackRelease } from "./unpack";

function becomeTool(program: string, args: string[], defaults: NodeJS.ProcessEnv): never {
  const { status } = spawnSync(program, args, { stdio: "inherit", env: { ...defaults, ...process.env } });
  process.exit(status ?? 1);
}

async function main([command, ...args]: string[]): Promise<void> {
  switch (command) {
    case "--version":
    case "-v":
      return console.log(`k3s version ${RELEASE} (${COMMIT})\ngo version go1.24.0`);
    case "server":
    case "agent": {
      process.title = `k3s-${command}`;
      const config = loadConfig(command, args);
      await redirectLog(config.get("log"));
      for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, stopService);
      log.info(`Starting k3s ${command === "agent" ? "agent " : ""}${RELEASE} (${COMMIT})`);
      if (command === "agent") return runAgent(config);
      return config.isOn("cluster-reset") ? runReset(config) : runServer(config);
    }
    case "etcd-snapshot":
      return runSnapshotCommand(args);
    case "certificate":
      return runCertificateCommand(args);
    case "token":
      return runTokenCommand(args);
    case "kubectl":
      if (process.env.K3S_DATA_DIR) unpackRelease(process.env.K3S_DATA_DIR);
      return becomeTool(kubernetesProgram("kubectl"), args, { KUBECONFIG: ADMIN_KUBECONFIG });
    case "ctr":
      return becomeTool("/usr/bin/ctr", args, {
        CONTAINERD_ADDRESS: CONTAINERD_SOCKET,
        CONTAINERD_NAMESPACE: "k8s.io",
      });
    default:
      throw notImitated(`"k3s ${command ?? ""}"`);
  }
}

process.on("uncaughtException", (error) => exitFatally(messageOf(error)));
main(process.argv.slice(3)).catch((error) => exitFatally(messageOf(error)));
