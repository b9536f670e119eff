export * from "../../infra/testing/audit.ts";
