-- The key hashes that PostgreSQL 15 lacks. Each equals its namesake in hashes.cc. A 32-bit word is
-- held in a bigint, since integer arithmetic fails where these hashes need it to wrap.

CREATE OR REPLACE FUNCTION ballast.crc32(data bytea) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
  crc bigint := 4294967295;
  nibbles CONSTANT bigint[] := '[0:15]={0, 498536548, 997073096, 651767980, 1994146192, 1802195444,
    1303535960, 1342533948, 3988292384, 4027552580, 3604390888, 3412177804, 2607071920, 2262029012,
    2685067896, 3183342108}';
BEGIN
  FOR i IN 0 .. length(data) - 1 LOOP
    crc := (crc >> 4) # nibbles[(crc # get_byte(data, i)) & 15];
    crc := (crc >> 4) # nibbles[(crc # (get_byte(data, i) >> 4)) & 15];
  END LOOP;
  RETURN crc # 4294967295;
END $$;

-- Each multiplier is written as a signed word, so that its product with a word fits in 64 bits.
CREATE OR REPLACE FUNCTION ballast.murmur3(data bytea) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
  size CONSTANT integer := length(data);
  h bigint := 0;
  k bigint;
BEGIN
  data := data || decode('000000', 'hex');
  FOR i IN 0 .. size - 1 BY 4 LOOP
    k := ((get_byte(data, i) + get_byte(data, i + 1) * 256 + get_byte(data, i + 2) * 65536
           + get_byte(data, i + 3) * 16777216::bigint) * -862048943) & 4294967295;
    h := h # (((((k << 15) | (k >> 17)) & 4294967295) * 461845907) & 4294967295);
    IF i + 4 <= size THEN
      h := (((h << 13) | (h >> 19)) * 5 + 3864292196) & 4294967295;
    END IF;
  END LOOP;
  h := h # size;
  h := ((h # (h >> 16)) * -2048144789) & 4294967295;
  h := ((h # (h >> 13)) * -1028477387) & 4294967295;
  RETURN ((h # (h >> 16)) << 32) >> 32;
END $$;

-- String.hashCode() of UTF-8 bytes.
CREATE OR REPLACE FUNCTION ballast.java_hash(data bytea) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
  h bigint := 0;
  code integer;
  missing integer := 0;
BEGIN
  FOR i IN 0 .. length(data) - 1 LOOP
    IF missing > 0 THEN
      code := code * 64 + (get_byte(data, i) & 63);
      missing := missing - 1;
    ELSE
      code := get_byte(data, i);
      IF code >= 192 THEN
        missing := 1 + (code >= 224)::integer + (code >= 240)::integer;
        code := code & (63 >> missing);
      END IF;
    END IF;
    CONTINUE WHEN missing > 0;
    h := CASE WHEN code < 65536 THEN h * 31 + code
              ELSE (h * 31 + 55232 + (code >> 10)) * 31 + 56320 + (code & 1023) END & 4294967295;
  END LOOP;
  RETURN (h << 32) >> 32;
END $$;

-- In hexadecimal, as md5() gives it.
CREATE OR REPLACE FUNCTION ballast.sha1(data bytea) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
  h bigint[] := '{1732584193, 4023233417, 2562383102, 271733878, 3285377520}';
  w bigint[] := array_fill(0::bigint, '{80}', '{0}');
  a bigint; b bigint; c bigint; d bigint; e bigint; t bigint;
  digest bytea := '';
BEGIN
  data := data || decode('80' || repeat('00', (55 - length(data)) & 63), 'hex')
               || int8send(length(data) * 8::bigint);
  FOR block IN 0 .. length(data) - 1 BY 64 LOOP
    a := h[1]; b := h[2]; c := h[3]; d := h[4]; e := h[5];
    FOR i IN 0 .. 79 LOOP
      IF i < 16 THEN
        w[i] := get_byte(data, block + 4 * i) * 16777216::bigint
                + get_byte(data, block + 4 * i + 1) * 65536
                + get_byte(data, block + 4 * i + 2) * 256 + get_byte(data, block + 4 * i + 3);
      ELSE
        t := w[i - 3] # w[i - 8] # w[i - 14] # w[i - 16];
        w[i] := ((t << 1) | (t >> 31)) & 4294967295;
      END IF;
      t := (((a << 5) | (a >> 27)) + e + w[i]
            + CASE WHEN i < 20 THEN (d # (b & (c # d))) + 1518500249
                   WHEN i < 40 THEN (b # c # d) + 1859775393
                   WHEN i < 60 THEN ((b & c) | (d & (b | c))) + 2400959708
                   ELSE (b # c # d) + 3395469782 END) & 4294967295;
      e := d; d := c; c := ((b << 30) | (b >> 2)) & 4294967295; b := a; a := t;
    END LOOP;
    h := ARRAY[(h[1] + a) & 4294967295, (h[2] + b) & 4294967295, (h[3] + c) & 4294967295,
               (h[4] + d) & 4294967295, (h[5] + e) & 4294967295];
  END LOOP;
  FOREACH t IN ARRAY h LOOP
    digest := digest || substr(int8send(t), 5);
  END LOOP;
  RETURN encode(digest, 'hex');
END $$;

-- A hexadecimal digest, read as one number, modulo `divisor`.
CREATE OR REPLACE FUNCTION ballast.digest_mod(digest text, divisor bigint) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
DECLARE
  data CONSTANT bytea := decode(digest, 'hex');
  rest bigint := 0;
BEGIN
  FOR i IN 0 .. length(data) - 1 BY 2 LOOP
    rest := (rest * 65536 + get_byte(data, i) * 256 + get_byte(data, i + 1)) % divisor;
  END LOOP;
  RETURN rest;
END $$;

GRANT EXECUTE ON FUNCTION ballast.crc32, ballast.murmur3, ballast.java_hash, ballast.sha1,
  ballast.digest_mod TO PUBLIC;
