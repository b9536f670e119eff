export * from "../../infra/testing/cluster.ts";
