from harness import CommandTest, find


class MemoryTest(CommandTest):
    def test_repacking_does_not_keep_both_copies(self):
        # Few layers keep it quick; the weights still far outweigh the allowance.
        for model in ("Llama-3.2-1B:Q8_0:layers=4", "Qwen3-30B-A3B:Q4_K_M:layers=2"):
            name = f"synthetic:{model}"
            shape = self.document("model", "show", name)["model"]
            cache_bytes = 512 * shape["layers"] * shape["kv_heads"] * shape["head_size"] * 2 * 2
            document = self.document("bench", name, "--backend", "cpu", "-n", "4", "-r", "1")
            peak = find(document, "cpu", "memory")["value"]
            self.assertLess(peak, 1.1 * (shape["weight_bytes"] + cache_bytes) + 200e6)
            self.assertGreater(peak, 0.7 * shape["weight_bytes"])
