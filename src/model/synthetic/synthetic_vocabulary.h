#pragma once

#include "model/gguf/gguf_writer.h"

namespace dyno {

// Adds a SentencePiece vocabulary of `size` tokens (at least 259), made of bytes and runs of
// letters. It encodes any text, so that programs that need a tokenizer can run a synthetic model.
void add_synthetic_vocabulary(int size, GgufWriter& writer);

}  // namespace dyno
