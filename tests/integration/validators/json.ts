import type { Dashboard } from "@grafana/schema";

// Grafana's types use enums where its JSON has their values.
type Plain<T> = T extends string ? `${T}` : T extends object ? { [Key in keyof T]: Plain<T[Key]> } : T;

export type Json = Plain<Dashboard>;
