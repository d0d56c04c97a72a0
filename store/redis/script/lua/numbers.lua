-- Readers and writers of numbers. Stored numbers are big-endian, and a position in a text counts from 1.
--
-- The bytes are spelled out, since a loop would make a call for each of them.
local AMOUNT_BYTES <const> = 6
local INSTANT_BYTES <const> = 7
local BYTE <const> = 256

local function amountAt(text, position)
  local a, b, c, d, e, f = byte(text, position, position + AMOUNT_BYTES - 1)
  return ((((a * BYTE + b) * BYTE + c) * BYTE + d) * BYTE + e) * BYTE + f
end

local function instantAt(text, position)
  local a, b, c, d, e, f, g = byte(text, position, position + INSTANT_BYTES - 1)
  return (((((a * BYTE + b) * BYTE + c) * BYTE + d) * BYTE + e) * BYTE + f) * BYTE + g
end

local function packAmount(amount)
  local f = amount % BYTE
  amount = (amount - f) / BYTE
  local e = amount % BYTE
  amount = (amount - e) / BYTE
  local d = amount % BYTE
  amount = (amount - d) / BYTE
  local c = amount % BYTE
  amount = (amount - c) / BYTE
  local b = amount % BYTE
  local a = (amount - b) / BYTE
  return char(a, b, c, d, e, f)
end

-- An instant is one byte longer than an amount.
local function packInstant(instant)
  local lastByte = instant % BYTE
  return packAmount((instant - lastByte) / BYTE) .. char(lastByte)
end

-- decimal writes a whole number for a command. Lua's own conversion would keep only 14 digits.
local function decimal(number)
  return format('%.0f', number)
end

