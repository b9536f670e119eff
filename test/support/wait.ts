// For the unit tests in shared/, which may not import from infra/.
export * from "../../infra/testing/wait.ts";
