import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import typescript from "typescript-eslint";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "html"];

export default defineConfig({ ignores: ["dist", "generated"] }, js.configs.recommended, {
    files: ["**/*.ts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
        "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
        "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
        "no-restricted-properties": [
            "error",
            ...markup.map((property) => ({ property, message: "Names from the program must stay text." })),
        ],
    },
});
