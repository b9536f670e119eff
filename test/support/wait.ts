export * from "../../infra/testing/wait.ts";
