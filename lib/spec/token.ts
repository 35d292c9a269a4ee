/** The password in a k3s token, which is `K10<hash of the CA>::<user>:<password>` or the bare password. */
export function passwordIn(token: string): string {
  return token.trim().replace(/^K10[0-9a-f]*::[^:]*:/, "");
}
