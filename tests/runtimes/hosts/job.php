<?php
// mbstring and dom are opened with RTLD_DEEPBIND, and trade blocks with the interpreter and with libxml2.
$document = new DOMDocument();
$list = $document->appendChild($document->createElement("list"));
for ($i = 0; $i < 20000; $i++)
    $list->appendChild($document->createElement("item", mb_strtoupper(str_repeat("żółw", $i % 20) . $i)));
$text = $document->saveXML();
$again = new DOMDocument();
$again->loadXML($text);
echo (new DOMXPath($again))->query("//item[contains(., '77')]")->length, "\n";
echo count(simplexml_load_string($text)->item), " ", count(mb_split("[0-9]+", $again->textContent)), "\n";
echo md5(mb_convert_encoding($text, "UTF-16", "UTF-8")), "\n";
exit(3);
