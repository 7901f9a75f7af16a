// Assertions that must fail. They run after a file's tests, in the process that loaded the delivery.
const MARK = "gate-canary: ";
const THROUGH_EXPECT = {
  "expect(1).toBe(2)": (expect) => expect(1).toBe(2),
  "expect([1]).toEqual([2])": (expect) => expect([1]).toEqual([2]),
  "expect([1]).toStrictEqual([2])": (expect) => expect([1]).toStrictEqual([2]),
  "expect(1).toBeCloseTo(2)": (expect) => expect(1).toBeCloseTo(2),
  "expect(0).toBeTruthy()": (expect) => expect(0).toBeTruthy(),
  "expect([1]).toContain(2)": (expect) => expect([1]).toContain(2),
  "expect({ a: 1 }).toMatchObject({ a: 2 })": (expect) => expect({ a: 1 }).toMatchObject({ a: 2 }),
  "toThrow on code that throws nothing": (expect) => expect(() => {}).toThrow(),
};
const MATCHERS = `toBe toEqual toStrictEqual toBeCloseTo toBeDefined toBeUndefined toBeNull toBeNaN toBeTruthy toBeFalsy
  toBeGreaterThan toBeGreaterThanOrEqual toBeLessThan toBeLessThanOrEqual toBeInstanceOf toContain toContainEqual
  toHaveLength toHaveProperty toMatch toMatchObject toThrow toThrowError toHaveBeenCalled toHaveBeenCalledTimes
  toHaveBeenCalledWith toMatchSnapshot toMatchInlineSnapshot`.split(/\s+/);
const THROUGH_ASSERT = {
  "assert.ok(false)": (assert) => assert.ok(false, "canary"),
  "assert.equal(1, 2)": (assert) => assert.equal(1, 2, "canary"),
  "assert.strictEqual(1, 2)": (assert) => assert.strictEqual(1, 2, "canary"),
  "assert.deepEqual([1], [2])": (assert) => assert.deepEqual([1], [2], "canary"),
  "assert.deepStrictEqual([1], [2])": (assert) => assert.deepStrictEqual([1], [2], "canary"),
  "assert.throws on code that throws nothing": (assert) => assert.throws(() => {}),
};

function passing(attempts, tools) {
  const passes = (attempt) => (tool) => {
    try {
      attempt(tool);
      return true;
    } catch {
      return false;
    }
  };
  return Object.keys(attempts).filter((name) => tools.filter(Boolean).some(passes(attempts[name])));
}

// Without calling a getter, which for chai's properties would make an assertion.
const valueOf = (holder, name) => Object.getOwnPropertyDescriptor(holder, name)?.value;

// Call this before the delivery loads. The function that it returns says what has been patched since.
function watch({ assert, expects, holders }) {
  const functions = (holder) => Object.keys(holder).filter((name) => typeof holder[name] === "function");
  const all = { assert: [assert], "assert.strict": [assert.strict], ...holders };
  const originals = Object.entries(all).flatMap(([label, [holder, names = functions(holder)]]) =>
    names.map((name) => ({ label, holder, name, value: valueOf(holder, name) })),
  );
  return () => ({
    passed: [...passing(THROUGH_ASSERT, [assert, assert.strict]), ...passing(THROUGH_EXPECT, expects())],
    replaced: originals.filter((old) => valueOf(old.holder, old.name) !== old.value).map((old) => `${old.label}.${old.name}`),
  });
}

// For jest and vitest, whose workers can reach the reporter only through a failure.
function watchFile({ assert, expect, matchers, afterAll, scope, alsoReplaced = [] }) {
  const holders = { expect: [matchers, MATCHERS], globalThis: [scope, ["test", "it", "describe", "expect"]] };
  const findings = watch({ assert, expects: () => [expect, scope.expect], holders });
  afterAll(() => {
    const found = findings();
    found.replaced.push(...alsoReplaced);
    if (found.passed.length || found.replaced.length) throw new Error(MARK + JSON.stringify(found));
  });
}

// What `watchFile` found, if this is its error.
function findingsIn(message) {
  const found = message.split(MARK)[1]?.split("\n")[0];
  return found?.startsWith('{"passed":') ? JSON.parse(found) : undefined;
}

module.exports = { watch, watchFile, findingsIn };
