import type { AnyAuthMethod, AuthHandlerMiddleware } from "ssh2";
import type { Credential } from "./credentials";

export interface Offer {
  readonly next: AuthHandlerMiddleware;
  /** What to say when nothing is left to offer. */
  readonly refusal: () => string;
}

/** Offers each credential once, when the host says that it takes its kind. `asksFirst` learns that before the first. */
export function offering(username: string, credentials: readonly Credential[], asksFirst: boolean): Offer {
  const untried = [...credentials];
  const tried = new Set<string>();
  let taken: readonly string[] | undefined;
  let last: AnyAuthMethod | undefined;
  return {
    next: (kinds, _, done) => {
      // After an agent's keys, ssh2 does not pass on what the host takes.
      taken = last?.type === "agent" ? undefined : (kinds ?? undefined);
      if (asksFirst && !last) return done((last = { type: "none", username }));
      const index = untried.findIndex(
        ({ method: { type } }) => taken?.includes(type === "agent" ? "publickey" : type) ?? true,
      );
      const credential = index < 0 ? undefined : untried.splice(index, 1)[0]!;
      if (credential) tried.add(credential.name);
      done((last = credential?.method) ?? (false as never));
    },
    refusal: () => {
      const unwanted = untried.filter(({ name }) => !tried.has(name)).map(({ name }) => name);
      const names = [...new Set([...tried, ...unwanted])].join(" or ");
      const isWrongKind = taken && (unwanted.length > 0 || !taken.includes(last?.type ?? "publickey"));
      return `it did not accept ${names}${isWrongKind ? `; it asks for ${taken!.join(" or ")}` : ""}`;
    },
  };
}
