#pragma once

#include "model/gguf/gguf_writer.h"

namespace dyno {

// A SentencePiece vocabulary of `size` tokens, at least 259: bytes and runs of letters. It takes
// any text, so that servers and other programs that need a tokenizer run a synthetic model too.
void add_synthetic_vocabulary(int size, GgufWriter& writer);

}  // namespace dyno
