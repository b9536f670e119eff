export const GUARANTEES = {
  G1: "Deleting means deleting",
  G2: "A delete is never refused",
  G3: "Order holds",
  G4: "Quiet at rest",
  G5: "Teardown stands alone",
  G6: "Only what is ours",
  G7: "Events are hints",
  G8: "Stuck is explained",
  G9: "What was made outside is remembered",
} as const;

export type Guarantee = keyof typeof GUARANTEES;

export class Violation extends Error {
  override readonly name = "Violation";
  readonly guarantee: Guarantee;

  constructor(guarantee: Guarantee, message: string) {
    super(message);
    this.guarantee = guarantee;
  }
}

/** The scenario has nothing to try on this function and sample. The message says why. */
export class NotApplicable extends Error {
  override readonly name = "NotApplicable";
}

/** What the name of a scenario can begin with. */
export const FAMILIES = [
  ...["clean", "crash", "lost-response", "events", "two-at-once", "api-error", "early-delete"],
  ...["delete", "lingering", "input-removed", "foreign", "prune", "during-call", "gateway-404", "upgrade"],
];
