// Escapes and quotes text that came from a user or a model file, so that it is safe in error
// messages, logs, terminals and JSON. The daemon, the client, the importers and tensorctl all use
// it. The functions are pure, so any thread may call them.
#ifndef TENSORD_CORE_TEXT_H_
#define TENSORD_CORE_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace tensord {

// `text` with control characters and broken UTF-8 written as \xNN.
std::string Printable(std::string_view text);

// Printable(text) in single quotes, cut short when it is very long.
std::string Quoted(std::string_view text);

// `text` without the byte order mark that Windows editors put before UTF-8.
std::string_view WithoutByteOrderMark(std::string_view text);

// `bytes` as lowercase hexadecimal.
std::string Hex(std::string_view bytes);

// `text` as a JSON string, with its quotes.
std::string JsonString(const std::string& text);

}  // namespace tensord

#endif  // TENSORD_CORE_TEXT_H_
