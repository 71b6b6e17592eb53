const SECRET_WORD =
  /(^|_)(pass_?(word|wd|phrase|code|hash)|pwd|secrets?|token|credentials?|salt|otp|totp|cv[vc]2?|ssn|(api|access|auth|secret|private|encryption|signing|session)_?keys?|(recovery|backup)_codes?|card_number)(_|$)/;
/** Facts about a secret, such as `password_changed_at` or `token_type`. */
const ABOUT_ONE =
  /^(is|has|num|max)_|_(at|on|date|time|expiry|expires|count|id|type|kind|name|label|status|enabled|required|policy|length|version)$/;
const HOLDS_NO_TEXT = /^(bool|date|time|interval|smallint|int|bigint|numeric|real|double|money)/;
/** These are made of digits, and so are secrets in a column of numbers too. */
const DIGITS = /(^|_)(ssn|cv[vc]2?|otp|passcode|card_number)$/;
const HOLDS_DIGITS = /^(smallint|int(?!erval)|bigint|numeric)/;

/** Judges a column by its name, and by its type as Postgres writes that, such as `character varying(60)`. */
export function looksLikeSecret(name: string, sqlType: string): boolean {
  const words = name
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .toLowerCase()
    .replace(/[^a-z\d]+/g, "_");
  const canHoldIt = !HOLDS_NO_TEXT.test(sqlType) || (DIGITS.test(words) && HOLDS_DIGITS.test(sqlType));
  return SECRET_WORD.test(words) && !ABOUT_ONE.test(words) && canHoldIt;
}
