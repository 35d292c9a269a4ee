// The demo's CDKTF program. Its props come from the file that the demo writes.
import { readFileSync } from "node:fs";
import { App, TerraformStack } from "cdktf";
import { K3sCluster } from "../../lib";

const app = new App();
new K3sCluster(new TerraformStack(app, "demo"), "demo", JSON.parse(readFileSync("props.json", "utf8")));
app.synth();
