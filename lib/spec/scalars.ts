import * as z from "zod";
import { isHost } from "./address";

// The single values that many props share.

export const text = z
  .string()
  .refine((value) => !/\0|\p{Surrogate}/u.test(value), "holds a NUL or half a surrogate pair; remove it");
export const path = text.refine((value) => value.trim() !== "" && !value.includes("\n"), "must be the path of a file");
export const seconds = z.number().positive("must be more than 0 seconds").max(86_400, "must be at most 86400 seconds");

export const host = z.string().refine(isHost, "must be a bare IP address or DNS name; a user and a port go in `ssh`");
