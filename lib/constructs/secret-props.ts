/** A value that is read on the deploying machine, at deploy, so that Terraform never sees it. */
export type Reference =
  | {
      /** The name of an environment variable. */
      readonly env: string;
    }
  | {
      /** A file. `~` is your home folder, and a relative path starts at the project. */
      readonly file: string;
    };

/** A sensitive Terraform value, or a reference. A literal is refused, since it would be in the synthesized JSON. */
export type Secret = string | Reference;
