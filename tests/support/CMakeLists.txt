tensord_library(test_support SOURCES random.cc support.cc USES tensord_core GTest::gmock)
target_compile_options(tensord_test_support PRIVATE -O1)
