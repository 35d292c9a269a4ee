// What end-to-end tests use. They run under `npm run -s lab -- within -- CMD…`; see docs/dev/lab.md.
export { fillDisk, pathOnDisk } from "./disks";
export { installFish, installHaproxy, installRpm } from "./extras";
export {
  addHost,
  addressesOf,
  heal,
  onHost,
  partition,
  rebuildHost,
  removeHost,
  removeHosts,
  startHosts,
} from "./hosts";
export type { HostCounts, LabHost, LabInfo } from "./hosts";
export { IMAGE } from "./image";
export type { HostKind } from "./inventory";
export { mirrorDir } from "./mirror";
export { outsideLab } from "./network";
export { failNextReboot, powerOff, powerOn } from "./power";
export type { Result } from "./run";
