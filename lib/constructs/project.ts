import { isAbsolute, join, posix, relative, resolve, sep } from "node:path";
import { App, TerraformStack } from "cdktf";
import type { Construct } from "constructs";
import type { ProjectLocation } from "../spec/input";
import { escapeTemplate, type Templates } from "./tokens";

const forward = (path: string): string => path.split(sep).join("/");

/** Relative wherever it can be, so that every checkout synthesizes the same JSON. */
export function locateProject(scope: Construct): ProjectLocation {
  const stackDir = resolve(join(App.of(scope).outdir, "stacks", TerraformStack.of(scope).node.id));
  const inside = relative(process.cwd(), stackDir);
  const isOutside = inside.split(sep)[0] === ".." || isAbsolute(inside);
  return isOutside ? { projectDir: forward(process.cwd()) } : { stackDir: forward(inside) };
}

/** A template for a path in the project. A stack that was copied out of its project is its own project. */
export function projectPath(templates: Templates, { stackDir, projectDir }: ProjectLocation, path: string): string {
  if (/^~[/\\]/.test(path)) return `\${pathexpand(${templates.expression(path)})}`;
  if (isAbsolute(path)) return escapeTemplate(path);
  if (stackDir === undefined) return escapeTemplate(posix.join(projectDir!, path));
  const up = "../".repeat(stackDir.split("/").length);
  return `\${endswith(abspath(path.root), ${templates.expression(`/${stackDir}`)}) ? "${up}" : ""}${escapeTemplate(path)}`;
}
