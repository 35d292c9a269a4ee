export { K3sCluster } from "./constructs/cluster";
export { K3sAgent, K3sAgentPool, K3sServer } from "./constructs/nodes";
export type {
  DrainOptions,
  Hooks,
  InstallerOptions,
  K3sAgentPoolProps,
  K3sClusterProps,
  K3sConfig,
  K3sNodeProps,
  K3sSlotProps,
  Machine,
  MachineOptions,
  RolloutOptions,
  SshOptions,
} from "./constructs/props";
